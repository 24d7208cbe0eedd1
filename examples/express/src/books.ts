export const books = [
  { id: '1', title: 'Moby-Dick' },
  { id: '2', title: 'Middlemarch' },
]
