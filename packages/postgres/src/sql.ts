// Parameters would allow only one statement in a message, so values stand in the text. They are only ever hex digits
// and numbers of our own making, and quoted names and text.

/** Statements that are sent together are one transaction. It ends, even on an error, before the server waits for us. */
export const READ_COMMITTED = 'SET TRANSACTION ISOLATION LEVEL READ COMMITTED;'

/** With this `search_path`, no function or operator that another role has made can stand in for a built-in one. */
export const BUILT_INS_ONLY = 'pg_catalog, pg_temp'

/** Microseconds since the Unix epoch. A double holds the seconds to within a quarter of one. */
export const CLOCK = "round(date_part('epoch', clock_timestamp()) * 1e6)"

export function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`
}

export function quoteText(text: string): string {
  return `E'${text.replace(/['\\]/g, '$&$&')}'`
}
