// node-llama-cpp keeps each LoRA adapter until its model ends. Here one ends with its last context.
import { resolve } from 'node:path';
import type { Lifetime } from './lifetime';
import type { ContextOptions, LlamaContext, LlamaModel } from './types';

const collected = new FinalizationRegistry<() => Promise<void>>((release) => void release());

function filesOf({ lora }: ContextOptions): string[] {
  const adapters = typeof lora === 'string' ? [{ filePath: lora }] : (lora?.adapters ?? []);
  return [...new Set(adapters.map(({ filePath }) => resolve(filePath)))];
}

/** Counts the contexts of one model that use each adapter, or that are being made with it. */
export class Loras {
  private readonly users = new Map<string, number>();

  constructor(
    private readonly model: LlamaModel,
    private readonly lifetime: Lifetime,
  ) {}

  async around(
    options: ContextOptions,
    create: () => Promise<LlamaContext>,
  ): Promise<LlamaContext> {
    const files = filesOf(options);
    if (files.length === 0) return create();
    const release = this.hold(files);
    const context = await create().catch(async (error: unknown) => {
      await release();
      throw error;
    });
    collected.register(context, release);
    const dispose = context.dispose.bind(context);
    let disposal: Promise<void> | undefined;
    context.dispose = () => (disposal ??= dispose().then(release));
    return context;
  }

  /** Apart from `around`, so that the function which it gives does not keep the context alive. */
  private hold(files: string[]): () => Promise<void> {
    for (const file of files) this.users.set(file, (this.users.get(file) ?? 0) + 1);
    return async () => {
      await Promise.all(files.splice(0).map((file) => this.release(file)));
    };
  }

  private async release(file: string): Promise<void> {
    const users = (this.users.get(file) ?? 0) - 1;
    if (users > 0) return void this.users.set(file, users);
    this.users.delete(file);
    const lora = this.model._loraAdapters.get(file);
    if (!lora || this.lifetime.signal.aborted) return;
    this.model._loraAdapters.delete(file);
    // llama.cpp reads all of a model's adapters whenever one of its contexts sizes a graph.
    await this.lifetime.runAlone(() => lora.dispose());
  }
}
