-- SQLite format 1: what was stored at 2027-01-15T12:00:00Z after taking 4 of each limit. Never edit this to pass a test.
CREATE TABLE spillway_buckets (id TEXT PRIMARY KEY, state TEXT NOT NULL, expires_at INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO spillway_buckets VALUES
  ('api/burst:"tenant-7"', '1 0 1000000 1 8640 0 4000000 0 1800014400000000', 1800048960000000),
  ('api/monthly/=month-2026-12-31:"tenant-7"', '1 1 1000000 1000000000000000 2937600000000 0 4000000 0 1800014400000000', 1802952000000000);
