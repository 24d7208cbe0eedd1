import { execFileSync } from 'node:child_process'

/** A key and a self-signed certificate for 127.0.0.1, which is also its own authority. */
export function loopbackCertificate(name = 'loopback') {
  const command = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=${name} -addext subjectAltName=IP:127.0.0.1`
  const pem = execFileSync('openssl', command.split(' '), { stdio: 'pipe' })
  return { key: pem, cert: pem }
}
