const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu

/** Spells out control and direction characters, which a terminal would obey, as JSON would. */
export function escapeControls(text: string): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
  return text.replace(UNPRINTABLE, (character) => character.split('').map(escape).join(''))
}

/** As `escapeControls`, but keeps line breaks. */
export function escapeLines(text: string): string {
  return text.split('\n').map(escapeControls).join('\n')
}
