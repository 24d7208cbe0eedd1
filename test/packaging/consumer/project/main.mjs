import requestTwice from './request-twice.cjs'

console.log(JSON.stringify(await requestTwice(await import(process.argv[2]))))
