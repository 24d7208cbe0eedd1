// An arrow function in a field cannot be wrapped until its constructor has returned, and no hook sees it being read
// before that. So the code that has run by then is searched for a route that was given one.
import { invalidOption } from '../../options/errors.js'

const ROUTING_CALL = String.raw`\.(?:get|post|put|patch|delete|del|head|options|all|use|route)\s*\(`

interface Construction {
  readonly target: object
  /** The class's methods as they were written, and its instance's arrow functions. */
  readonly functions: Iterable<object>
  /** The methods that the constructor has called. */
  readonly called: ReadonlySet<object>
}

export function rejectMountedFields(
  fields: readonly (string | symbol)[],
  { target, functions, called }: Construction,
): void {
  let source = getSourceText(target)
  for (const each of functions)
    if (!called.has(each)) source = source.replace(Function.prototype.toString.call(each), '')
  const mounted = fields.find((field) => typeof field === 'string' && findMounting(field).test(source))
  if (mounted === undefined) return
  const fix =
    'The constructor mounts this arrow function before it can be limited. Make it a method, ' +
    `or mount (...args) => this.${String(mounted)}(...args).`
  throw invalidOption('RateLimit', mounted, fix)
}

/** Returns the source text of `target` and of its base classes. */
function getSourceText(target: object | null): string {
  if (typeof target !== 'function') return ''
  return Function.prototype.toString.call(target) + getSourceText(Reflect.getPrototypeOf(target))
}

/** Matches `field` as an argument of a routing call, but not a call of `field`. */
function findMounting(field: string): RegExp {
  const earlierArguments = String.raw`(?:[^()]|\((?:[^()]|\([^()]*\))*\))*?(?:\([^()]*)?`
  return new RegExp(
    String.raw`${ROUTING_CALL}${earlierArguments}this\.${field.replace(/\W/g, '\\$&')}(?![\w$]|\s*\()`,
  )
}
