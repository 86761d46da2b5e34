// The shapes of what the studio's API sends. Positions are frames, and ranges are half-open.

/**
 * @typedef {string | string[]} Value  A number is the text that spells it.
 * @typedef {Record<string, Value | undefined>} Fields
 * @typedef {{id: string, fields: Fields}} Row  A member's id is its name.
 * @typedef {"track" | "shot" | "cast"} Table
 * @typedef {{table: Table, row: string, key: string}} Place
 * @typedef {{table: string, row: string, key: string | null, problem: string, text: string}} Mistake
 * @typedef {{start: number, end: number}} Span
 * @typedef {{do: string, [key: string]: unknown}} Edit
 */

/**
 * @typedef {object} Key
 * @property {string} name
 * @property {string} help
 * @property {string} default
 * @property {string | null} file  The kind of file that it names.
 * @property {string[] | null} choices
 * @property {boolean} is_prose
 */

/**
 * @typedef {object} Script
 * @property {string} name
 * @property {number} revision
 * @property {boolean} exists
 * @property {string | null} problem  Why it cannot be read. The rest is then of its last version that could be.
 * @property {string | null} undo
 * @property {string | null} redo
 * @property {{labels: string[], can_merge: boolean} | null} overwritten
 * @property {Fields} track
 * @property {Row[]} shots
 * @property {Row[]} cast
 * @property {Record<string, string | undefined>} media  Each file's address, by its name in the script.
 * @property {Mistake[]} mistakes
 * @property {string[]} warnings
 */

/**
 * @typedef {Span & {id: string, join: string, seed: string, caption: string, cast: string[]}} PlacedShot
 * @typedef {Span & {only: string | null, fields: Fields}} Retake
 *
 * @typedef {object} Timeline
 * @property {string} mark  It differs when the film does.
 * @property {number} fps
 * @property {number} frames
 * @property {boolean} has_draft
 * @property {PlacedShot[]} shots
 * @property {Retake[]} retakes
 */

/**
 * @typedef {Span & {file: string, first: number, fps: number}} Part  `first` is the file's frame at `start`.
 * @typedef {{seed: string, file: string, draft: boolean, old: boolean}} Take
 *
 * @typedef {object} Reel
 * @property {"empty" | "previews" | "outdated" | "draft" | "final"} state
 * @property {Part[]} parts
 * @property {Record<string, string | undefined>} pictures  By the shots' ids, as are the takes.
 * @property {Record<string, Take[] | undefined>} takes
 * @property {(Span & {text: string})[]} faults
 * @property {string[]} warnings
 */

/**
 * @typedef {{id: string, state: string, new: number, why: string, seconds: number | null}} ShotPrice
 *
 * @typedef {object} Plan
 * @property {ShotPrice[]} shots
 * @property {number | null} seconds
 * @property {number} width
 * @property {number} height
 * @property {number} download_bytes
 * @property {string | null} problem
 * @property {string[]} warnings
 */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} kind
 * @property {string} label
 * @property {string} status
 * @property {number | null} place
 * @property {string | null} step
 * @property {number} share
 * @property {number} shot_share
 * @property {number | null} seconds_left
 * @property {string | null} shot  The one that is being rendered.
 * @property {string} mark  The timeline's, when it was asked for.
 * @property {string | null} takes_of
 * @property {[number, number]} films  How many are done, and how many there are.
 * @property {string | null} error
 */

/**
 * @typedef {object} State
 * @property {{model: string, keys: Record<Table, Key[]>}} about
 * @property {Script} script
 * @property {Timeline | null} timeline  Of the last script that had no mistakes, as is the reel.
 * @property {Reel | null} reel
 * @property {{revision: number, final: Plan | null, draft: Plan | null, error: string | null} | null} price
 * @property {Job[]} jobs
 * @property {{name: string, folder: string, clips: string | null, bytes: number, file: string, mark: string}[]} delivered
 *
 * @typedef {{run: string, version: number, parts: Partial<State>}} News
 */

export {};
