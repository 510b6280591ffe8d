// Who is measured. `allocator` is a name that the native program knows, or a peer's plug-in.
const torch = (id, label, conf) => ({
  id,
  label,
  allocator: 'torch.so',
  env: conf ? { PYTORCH_CUDA_ALLOC_CONF: conf } : {},
});

const OURS = { id: 'vrampool', label: 'vrampool', allocator: 'vrampool' };
const TORCH = [
  torch('torch', 'PyTorch'),
  torch('torch-split', 'PyTorch split 256', 'max_split_size_mb:256'),
  torch('torch-expandable', 'PyTorch expandable', 'expandable_segments:True'),
];
const PEERS = [...TORCH, { id: 'rmm', label: 'RMM pool', allocator: 'rmm.so' }];
const GPU_PEERS = [
  {
    id: 'async',
    label: 'cudaMallocAsync',
    allocator: 'cuda-malloc-async',
    needsGpu: true,
    needsPools: true,
  },
  { id: 'malloc', label: 'cudaMalloc', allocator: 'cuda-malloc', needsGpu: true },
];

/** Other ways to run our own allocator. */
const VARIANTS = {
  split: { ...OURS, id: 'split', env: { VRAMPOOL_MAX_SPLIT_SIZE: '256MiB' } },
  js: { ...OURS, id: 'js', fromJs: true },
  recording: { ...OURS, id: 'recording', records: true },
  jsRecording: { ...OURS, id: 'js-recording', fromJs: true, records: true },
};

module.exports = { GPU_PEERS, OURS, PEERS, TORCH, VARIANTS };
