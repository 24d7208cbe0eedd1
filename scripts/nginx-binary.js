import { spawnSync } from 'node:child_process'

/** Debian puts nginx in a folder that only root has on the PATH. */
export const nginxBinary = () => (spawnSync('nginx', ['-v']).error ? '/usr/sbin/nginx' : 'nginx')
