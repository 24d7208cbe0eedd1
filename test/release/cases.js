// What the release was asked to store. `spend` lists the costs that a key took, and `spentYesterday` those that it took
// 25 hours earlier. Refill is slow, so that no whole token arrives while a test runs.
const ban = { after: 3, within: '1h', for: '2h' }

export const ALGORITHMS = {
  'token-bucket': { rate: '10/day', capacity: 100 },
  'leaky-bucket': { rate: '1/day' },
  stepped: { rate: '100/365 days' },
  'fixed-window': { rate: '100/day' },
  'sliding-window': { rate: '100/day' },
}

const ODD_KEYS = {
  separators: 'a:b/c !once:%3a;',
  'hash-tag': '{u0}{}',
  quotes: `'"; --\\`,
  controls: 'line\r\nnul\0',
  unicode: 'ключ🔑é',
  'lone-surrogate': 'x\ud800',
  long: 'long'.repeat(100),
  'like-a-hash': '~sha:K7gNU3sdo-OL0wNhqoVWhr',
  number: 42,
}

const slow = { rate: '1/day', capacity: 10 }

export const CASES = [
  ...Object.entries(ALGORITHMS).map(([algorithm, sizes]) => ({
    options: { name: algorithm, algorithm, ...sizes },
    spend: [30.5],
  })),
  { options: { name: 'refilling', ...ALGORITHMS['token-bucket'] }, spentYesterday: [40], spend: [5] },
  {
    options: { name: 'fading', algorithm: 'sliding-window', rate: '100/day' },
    spentYesterday: [40],
    spend: [10],
  },
  { options: { name: 'drained', ...slow }, spend: [10] },
  { options: { name: 'rate-zero', rate: '0/s', capacity: 10 }, spend: [4] },
  { options: { name: 'coarse', rate: '1/day', capacity: 5e9 }, spend: [3e9 + 0.5] },
  { options: { name: 'initial', ...slow, initial: 4 }, spend: [1] },
  { options: { name: 'initial-filled', rate: '10/day', initial: 4 }, spentYesterday: [1], spend: [2] },
  { options: { name: 'strikes', ...slow, ban }, spend: [10, 1, 1] },
  { options: { name: 'ban', ...slow, ban }, spend: [6, 5, 5, 5] },
  { options: { name: 'odd name/%:{x}', ...slow }, spend: [3] },
  {
    options: {
      name: 'several',
      limits: [
        { name: 'user', ...slow },
        { name: 'all', key: 'global', rate: '1/day', capacity: 50 },
      ],
    },
    spend: [3],
  },
  { options: { name: 'ipv4', key: 'ip', ...slow }, key: '::ffff:192.0.2.1', spend: [3] },
  { options: { name: 'ipv6', key: 'ip', ...slow }, key: '2001:DB8:0:12ff::1', spend: [3] },
  { options: { name: 'header', key: { header: 'x-api-key' }, ...slow }, key: 'secret', spend: [3] },
  { options: { name: 'combined', key: ['ip', 'global'], ...slow }, key: '192.0.2.1', spend: [3] },
  ...Object.entries(ODD_KEYS).map(([name, key]) => ({ options: { name, ...slow }, key, spend: [3] })),
].map((each) => ({ key: 'alice', spentYesterday: [], ...each }))

/** What a decision says of each limit, apart from times. */
export const standingOf = ({ limits }) =>
  limits.map(({ key, allowed, remaining, banned = false }) => ({ key, allowed, remaining, banned }))
