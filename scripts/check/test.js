// `npm test`: builds everything, then runs GoogleTest and jest. Arguments go to jest alone.
const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const steps = require('../build/steps');
const { requirePlatform } = require('../build/toolchain');
const { bin, main, readIfThere, root } = require('../build/tools');
const { cleanEnv } = require('../../test/support/child');

const reports = path.join(root, '.cache/reports');

/** A runner that crashes, or fails outside any test, counts as one failure. */
function runSuite(name, command, args, count) {
  const report = path.join(reports, `${name}.json`);
  const options = { cwd: root, stdio: 'inherit', env: cleanEnv() };
  const { status } = spawnSync(command, args(report), options);
  const text = readIfThere(report);
  const { passed, failed } = text ? count(JSON.parse(text)) : { passed: 0, failed: 1 };
  return { passed, failed: Math.max(failed, status === 0 ? 0 : 1) };
}

function runNativeTests() {
  const program = path.join(steps.buildFolder, 'test/native/vrampool_tests');
  if (!fs.existsSync(program)) {
    console.error(
      `\nThe native tests did not run, because GoogleTest is missing. ${steps.TOOLS_ADVICE}\n`,
    );
    return { passed: 0, failed: process.env.CI ? 1 : 0 };
  }
  const args = (report) => ['--gtest_brief=1', `--gtest_output=json:${report}`];
  return runSuite('native', program, args, ({ testsuites, failures }) => {
    const tests = testsuites.flatMap((suite) => suite.testsuite);
    const passed = tests.filter((test) => test.result === 'COMPLETED' && !test.failures).length;
    return { passed, failed: failures };
  });
}

function runJest(extra) {
  const args = (report) => ['--json', `--outputFile=${report}`, ...extra];
  return runSuite('jest', bin('jest'), args, (result) => ({
    passed: result.numPassedTests,
    failed: result.numFailedTests + result.numRuntimeErrorTestSuites,
  }));
}

main(() => {
  fs.rmSync(reports, { recursive: true, force: true });
  requirePlatform();
  steps.installDependencies();
  steps.compileTypeScript();
  steps.buildWithCMake();
  fs.mkdirSync(reports, { recursive: true });

  const extra = process.argv.slice(2);
  const results = extra.length > 0 ? [runJest(extra)] : [runNativeTests(), runJest([])];
  const total = (kind) => results.reduce((sum, result) => sum + result[kind], 0);
  fs.writeFileSync(path.join(reports, 'counts'), `${total('passed')} ${total('failed')}\n`);
  console.log(`\nTests: ${total('passed')} passed, ${total('failed')} failed`);
  if (total('failed') > 0) process.exitCode = 1;
});
