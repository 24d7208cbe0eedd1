import { navigate } from '../../navigate.js'

export const GET = navigate
export const POST = navigate
