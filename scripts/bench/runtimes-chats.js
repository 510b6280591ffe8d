// Two chats in a limit that holds 1.35 of their models.
const fs = require('node:fs');
const path = require('node:path');
const { startPeer } = require('./runtimes-peer');

const NAMES = ['first', 'second'];
const CONTEXT_SIZE = 2048;
const MODELS_IN_LIMIT = 1.35;
const REPLY_TOKENS = 100;
const QUESTION_TOKENS = 8;
/** By the tokens of a history, how many times sooner than the peer's our first token must come. */
const GOALS = { 50: 5, 1500: 20 };

const tokens = (length, seed) => Array.from({ length }, (_, i) => 300 + ((i * 7 + seed) % 200));

async function openChats(startSide, file, folder) {
  const files = NAMES.map((name) => path.join(folder, `${name}.gguf`));
  fs.mkdirSync(folder);
  for (const copy of files) fs.copyFileSync(file, copy);
  const probe = startSide('pool');
  const modelBytes = await probe.call('openChats', files.slice(0, 1), CONTEXT_SIZE);
  probe.stop();
  const side = startSide('pool', { VRAMPOOL_LIMIT: `${Math.round(MODELS_IN_LIMIT * modelBytes)}` });
  await side.call('openChats', files, CONTEXT_SIZE);
  return side;
}

async function atOnce(side) {
  const apart = await side.call('replies', REPLY_TOKENS, false);
  const together = await side.call('replies', REPLY_TOKENS, true);
  if (apart.output !== together.output) throw new Error('Two chats at once gave other tokens.');
  return { stock: apart.ms, pool: together.ms };
}

/** Each round is a turn of the other chat. The first two give each chat its history. */
async function alternate(side, peer, length, count) {
  const rounds = [];
  for (let round = 0; round < NAMES.length + count; round++) {
    const chat = round % NAMES.length;
    const prompt = [...tokens(length, chat), ...tokens(QUESTION_TOKENS, round + 2)];
    const pool = await side.call('firstToken', chat, prompt);
    if (round > 0) rounds.push({ pool, stock: await peer.firstToken(NAMES[chat], prompt) });
  }
  return rounds.slice(1);
}

/** Rows of a label, the times of each round, and a goal for their ratio. `server` may be missing. */
async function measureChats(startSide, { file, folder, server }, count) {
  const side = await openChats(startSide, file, folder);
  const rounds = [];
  while (rounds.length < count) rounds.push(await atOnce(side));
  const rows = [['Two chats at once, against one after the other: ms', rounds, { most: 1.35 }]];
  if (server) {
    const peer = await startPeer(server, folder, CONTEXT_SIZE);
    for (const [length, times] of Object.entries(GOALS)) {
      const label = `First token after ${length} tokens, against llama-server: ms`;
      rows.push([label, await alternate(side, peer, Number(length), count), { most: 1 / times }]);
    }
    peer.stop();
  }
  side.stop();
  return rows;
}

module.exports = { measureChats };
