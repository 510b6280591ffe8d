// Two of kokoro-js's speakers talk in turn.
import { createHash } from 'node:crypto';
import { KokoroTTS } from 'kokoro-js';

const load = () =>
  KokoroTTS.from_pretrained('onnx-community/Kokoro-82M-v1.0-ONNX', { dtype: 'q8' });
const speakers = { af_heart: await load(), bm_george: await load() };
for (const voice of ['af_heart', 'bm_george', 'af_heart']) {
  const { audio } = await speakers[voice].generate('Hello.', { voice });
  console.log(voice, audio.length, createHash('sha256').update(audio).digest('hex'));
}
