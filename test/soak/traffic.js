// The traffic phase: rounds of mixed requests through one fleet. Each round has its store, an outage and an operator.
import { setTimeout as sleep } from 'node:timers/promises'
import { Audit } from './audit.js'
import { startBackends } from './backends.js'
import { checkExit } from './checks/resources.js'
import { sendRound } from './clients.js'
import { killHolder } from './holder.js'
import { Member } from './member.js'
import { requestMix } from './mix.js'
import { operate } from './operator.js'
import { causeOutage, OUTAGES } from './outages.js'
import { seeded } from './random.js'
import { FRAMEWORKS, now, ROUND_MS, RULE_REACH_MS } from './settings.js'

export async function soakTraffic(options, findings) {
  await using stack = new AsyncDisposableStack()
  const backends = await startBackends(stack)
  async function startMember(framework) {
    const member = stack.adopt(new Member(framework, backends), (started) => started.kill())
    await member.started()
    return member
  }
  const fleet = await Promise.all(FRAMEWORKS.map(startMember))
  const audit = new Audit()
  await runRounds({ fleet, backends, audit }, options, findings)

  const killed = await killHolder(await startMember('node'))
  findings.add(audit.slots.killed(await fleet[0].ask('slots', killed), now()), 'at the end')
  console.log('Killed a server that held slots. Waiting for them to expire.')
  while (audit.slots.watched.length > 0) {
    await sleep(1000)
    findings.add(await checkStoredSlots(fleet, audit), 'at the end')
  }
  findings.add(audit.end(), 'at the end')
  audit.print()

  await Promise.all(
    fleet.map(async (member) => {
      const code = await member.stop()
      findings.add(checkExit(member.framework, code, member.output), 'at the end')
    }),
  )
}

async function runRounds({ fleet, backends, audit }, { minutes, seed, rate }, findings) {
  // Apart, so that the seed fixes the requests and the outages however their timers interleave.
  const [forMix, forBursts, forOutages, forRules] = [0, 1, 2, 3].map((stream) => seeded(seed * 4 + stream))
  const ports = Object.fromEntries(fleet.map(({ framework, port }) => [framework, port]))
  const rounds = Math.ceil((minutes * 60_000) / ROUND_MS)
  for (let round = 1; round <= rounds; round++) {
    const scene = OUTAGES[(seed + round) % OUTAGES.length]
    const { store } = scene
    await Promise.all(fleet.map((member) => member.ask('warm', store)))
    const failing = causeOutage(backends, scene, forOutages)
    const operating = operate({ fleet, store, round, random: forRules }, failing)
    const sending = sendRound({
      ports,
      nextRequest: requestMix(forMix, store, round),
      random: forBursts,
      perSecond: rate,
      // Long enough to show the recovery and the lifts, even if the store is slow to restart.
      notBefore: operating.then(() => sleep(2 * RULE_REACH_MS)),
    })
    const [requests, outage, rules] = await Promise.all([sending, failing, operating])
    const servers = await Promise.all(fleet.map((member) => question(member, store)))
    findings.add(audit.round({ requests, servers, outage, rules, endedAt: now() }), `round ${round}`)
    findings.add(await checkStoredSlots(fleet, audit), `round ${round}`)
    const memory = servers.map(({ resources }) => (resources.bytes / 2 ** 20).toFixed(1)).join(', ')
    const verdict = findings.isClean ? 'clean' : 'FAULTS'
    console.log(
      `Round ${round} of ${rounds} (${store}, ${scene.kind}): ${requests.length} requests, ${memory} MiB, ${verdict}`,
    )
  }
}

async function question(member, store) {
  const { visits, counts } = await member.ask('round', store)
  return { framework: member.framework, visits, counts, resources: await member.ask('resources') }
}

async function checkStoredSlots([member], { slots }) {
  const askedAt = now()
  return slots.check(await member.ask('slots', slots.watched), askedAt)
}
