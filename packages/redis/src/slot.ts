const SLOTS = 16_384

/** A key's cluster slot: the CRC16 of its hash tag, if it has one. */
export function getHashSlot(key: string): number {
  const tag = /\{([^}]*)\}/.exec(key)?.[1] || key
  let crc = 0
  for (const byte of Buffer.from(tag)) {
    crc ^= byte << 8
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff
  }
  return crc % SLOTS
}
