import type { DatabaseSync } from 'node:sqlite'

export interface Account {
  readonly id: number
  readonly plan: 'free' | 'pro'
  /** Epoch milliseconds. */
  readonly subscribedAt: number
}

/** The app's own table, with one account on each plan to try. */
export class Accounts {
  constructor(private readonly database: DatabaseSync) {
    database.exec(`CREATE TABLE IF NOT EXISTS accounts
      (id INTEGER PRIMARY KEY, apiKey TEXT UNIQUE, plan TEXT, subscribedAt INTEGER)`)
    const insert = database.prepare(
      'INSERT OR IGNORE INTO accounts (apiKey, plan, subscribedAt) VALUES (?, ?, ?)',
    )
    for (const plan of ['free', 'pro']) insert.run(`demo-${plan}`, plan, Date.now())
  }

  find(apiKey: string): Account | undefined {
    return this.database.prepare('SELECT * FROM accounts WHERE apiKey = ?').get(apiKey) as Account | undefined
  }

  upgrade({ id }: Account): void {
    this.database.prepare("UPDATE accounts SET plan = 'pro' WHERE id = ?").run(id)
  }
}
