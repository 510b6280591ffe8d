// Two of LangChain's LlamaCpp models answer in turn.
import { LlamaCpp } from '@langchain/community/llms/llama_cpp';

const models = [];
for (const modelPath of process.argv.slice(2)) {
  const settings = { modelPath, contextSize: 512, batchSize: 64, threads: 1, maxTokens: 12 };
  models.push(await LlamaCpp.initialize(settings));
}
for (const prompt of ['once upon a time', 'and then'])
  for (const model of models) console.log(await model.invoke(prompt));
