# The build that users get. CMakeLists.txt is the one for development; both read native/sources.json.
{
  'target_defaults': {
    'include_dirs': ['native', 'native/include'],
    'defines': ['NDEBUG'],
    'cflags': ['-fvisibility=hidden'],
    'cflags!': ['-fno-exceptions'],
    'cflags_cc': ['-fexceptions', '-fvisibility-inlines-hidden'],
    'cflags_cc!': ['-fno-exceptions', '-fno-rtti'],
    # Threads and other runtimes keep using this code after a worker has unloaded it.
    'ldflags': ['-Wl,-z,nodelete'],
    'libraries': ['-ldl'],
  },
  'targets': [
    {
      'target_name': 'vrampool_native',
      'type': 'static_library',
      'sources': ['<!@(node scripts/build/sources.js library)'],
    },
    {
      'target_name': 'vrampool',
      'dependencies': ['vrampool_native'],
      'sources': ['<!@(node scripts/build/sources.js addon)'],
      'include_dirs': ['<!(node -p "require(\'node-addon-api\').include_dir")'],
      'defines': [
        'NAPI_VERSION=8',
        'NAPI_CPP_EXCEPTIONS',
        'NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS',
      ],
    },
    {
      'target_name': 'vrampool_shared',
      'type': 'shared_library',
      'product_prefix': 'lib',
      'product_name': 'vrampool',
      'dependencies': ['vrampool_native'],
      'sources': ['<!@(node scripts/build/sources.js shared)'],
      'ldflags': ['-Wl,--no-undefined'],
    },
  ],
}
