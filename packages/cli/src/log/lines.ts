/** Longer lines are cut, so that a file without line ends cannot fill the memory. */
const MAX_LINE_LENGTH = 2 ** 20
const OTHER_LINE_ENDS = /\r\n?/g

/** Passes each line as a range of a larger string, which avoids one allocation per line. */
export async function forEachLine(
  chunks: AsyncIterable<string>,
  onLine: (text: string, start: number, end: number) => void,
): Promise<void> {
  let unfinished = ''
  let endedInCr = false
  for await (const chunk of chunks) {
    if (chunk === '') continue
    // A CRLF may be split between two chunks.
    const rest: string = endedInCr && chunk.startsWith('\n') ? chunk.slice(1) : chunk
    endedInCr = rest.endsWith('\r')
    const piece = rest.includes('\r') ? rest.replace(OTHER_LINE_ENDS, '\n') : rest
    const firstEnd = piece.indexOf('\n')
    if (firstEnd === -1) {
      unfinished += piece.slice(0, MAX_LINE_LENGTH - unfinished.length)
      continue
    }
    // Unlike +, join makes a flat string, which is quicker to read by index.
    const text = [unfinished, unfinished.length === MAX_LINE_LENGTH ? piece.slice(firstEnd) : piece].join('')
    let start = 0
    for (let end = text.indexOf('\n'); end !== -1; end = text.indexOf('\n', start)) {
      onLine(text, start, end)
      start = end + 1
    }
    unfinished = text.slice(start, start + MAX_LINE_LENGTH)
  }
  if (unfinished !== '') onLine(unfinished, 0, unfinished.length)
}
