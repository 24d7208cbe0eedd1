// Runs before each test file of this folder, which share processes. The source loads afresh; the frameworks stay loaded.
import { vi } from 'vitest'

vi.resetModules()
