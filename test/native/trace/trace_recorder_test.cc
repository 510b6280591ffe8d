#include "trace/trace_recorder.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <optional>
#include <random>

#include "native/config/settings_support.h"
#include "native/trace/trace_folder.h"

namespace vrampool::trace {
namespace {

using settings_support::mentions;
using settings_support::refuses;

class TraceRecorderTest : public testing::Test {
 protected:
  TraceRecorder& start(const TraceLimits& limits = {kGiB, std::chrono::minutes(1)}) {
    return recorder.emplace(
        folder.file(), "VRAMPOOL_TRACE",
        [this](const std::string& text) { warnings.push_back(text); }, limits);
  }

  std::string finish() {
    recorder.reset();
    return folder.read();
  }

  /// Gives the trace that this should make.
  std::string recordRandomEvents(int count) {
    std::mt19937_64 random(6);
    std::vector<std::uint64_t> ids(1000);
    std::uint64_t lastId = 0;
    std::string rows(kHeader);
    for (int i = 0; i < count; i++) {
      const auto index = static_cast<std::uint32_t>(random() % ids.size());
      if (ids[index] != 0) {
        recorder->onEvent(TraceEvent{TraceOp::Free, 0, kNoTag, index, 0}, kNoBudget);
        rows += "free," + std::to_string(std::exchange(ids[index], 0)) + ",,,\n";
        continue;
      }
      const Size bytes = random() >> (random() % 64);
      const auto stream = static_cast<std::uint16_t>(random() % 4096);
      recorder->onEvent(TraceEvent{TraceOp::Alloc, stream, kNoTag, index, bytes}, kNoBudget);
      ids[index] = ++lastId;
      rows += "alloc," + std::to_string(lastId) + "," + std::to_string(bytes) + "," +
              std::to_string(stream) + ",\n";
    }
    return rows;
  }

  void expectStoppedPrefix(const std::string& whole, const std::string& reason) {
    const std::string text = finish();
    const std::string rows = text.substr(0, text.find('#'));
    EXPECT_GT(rows.size(), kHeader.size());
    EXPECT_EQ(rows.back(), '\n');
    EXPECT_EQ(whole.compare(0, rows.size(), rows), 0);
    EXPECT_TRUE(mentions(text.substr(rows.size()), {"# warning: recording stopped", reason}));
    ASSERT_EQ(warnings.size(), 1U);
    EXPECT_TRUE(mentions(warnings[0], {folder.file(), reason}));
  }

  TraceFolder folder;
  std::vector<std::string> warnings;
  std::optional<TraceRecorder> recorder;
};

TEST_F(TraceRecorderTest, WritesBudgetsAndModelsAndNamesABudgetOnlyWhenItChanges) {
  TraceRecorder& trace = start();
  trace.onTag(1, "=chat");
  trace.onEvent(TraceEvent{TraceOp::Pin, 0, 1, kNoBudget, 0}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Load, 0, 1, 7, 0}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Alloc, 0, kNoTag, 1, 10}, 7);
  trace.onEvent(TraceEvent{TraceOp::Alloc, 0, kNoTag, 2, 20}, 7);
  trace.onEvent(TraceEvent{TraceOp::End, 0, 1, 7, 0}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Alloc, 0, kNoTag, 3, 30}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Admit, 0, kNoTag, 8, 256}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Lease, 0, 1, 9, 512}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Resident, 0, 1, 10, 0}, kNoBudget);
  for (const TraceOp op : {TraceOp::Sleep, TraceOp::Wake, TraceOp::Unload}) {
    trace.onEvent(TraceEvent{op, 0, 1, kNoBudget, 512}, kNoBudget);
  }
  trace.onEvent(TraceEvent{TraceOp::Limit, 0, kNoTag, kNoBudget, 4096}, kNoBudget);
  EXPECT_EQ(finish(), R"(op,id,bytes,stream,tag
pin,,0,,"'=chat"
load,7,0,,"'=chat"
for,7,,,
alloc,1,10,0,
alloc,2,20,0,
end,7,,,
for,,,,
alloc,3,30,0,
admit,8,256,,
lease,9,512,,"'=chat"
resident,10,0,,"'=chat"
sleep,,512,,"'=chat"
wake,,512,,"'=chat"
unload,,512,,"'=chat"
limit,,4096,,
)");
}

TEST_F(TraceRecorderTest, WritesEachKindOfRowAndNeverReusesAnId) {
  TraceRecorder& trace = start();
  trace.onEvent(TraceEvent{TraceOp::Alloc, 0, kNoTag, 1, 1024}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Free, 0, kNoTag, 1, 0}, kNoBudget);
  trace.onTag(1, "kv");
  trace.onEvent(TraceEvent{TraceOp::Alloc, 2, 1, 1, 0}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Refused, 4095, 1, 0, ~Size{0}}, kNoBudget);
  trace.onEvent(TraceEvent{TraceOp::Free, 0, kNoTag, 1, 0}, kNoBudget);
  EXPECT_EQ(finish(),
            "op,id,bytes,stream,tag\n"
            "alloc,1,1024,0,\n"
            "free,1,,,\n"
            "alloc,2,0,2,\"kv\"\n"
            "refused,,18446744073709551615,4095,\"kv\"\n"
            "free,2,,,\n");
  EXPECT_TRUE(warnings.empty());
}

TEST(RowFormatter, KeepsEveryTagAsText) {
  const std::pair<std::string, std::string> cases[] = {
      {"</script>\"=1+1\n", "</script>\"\"=1+1\n"},
      {"a,b", "a,b"},
      {"=1+1", "'=1+1"},
      {" =1+1", "' =1+1"},
      {"+1", "'+1"},
      {"-1", "'-1"},
      {"@a", "'@a"},
      {"\t=1", "'\t=1"},
      {"\r=1", "'\r=1"},
      {"'a", "''a"},
      {std::string(256, '"'), std::string(512, '"')},
  };
  for (const auto& [tag, field] : cases) {
    RowFormatter formatter;
    formatter.nameTag(4096, tag);
    const TraceEvent event{TraceOp::Alloc, 0, 4096, 1, 8};
    EXPECT_EQ(formatter.format(&event, 1), "alloc,1,8,0,\"" + field + "\"\n");
  }
}

TEST(RowFormatter, WritesEveryGroupOfFourDigitsInEveryPlace) {
  RowFormatter formatter;
  for (Size group = 0; group <= 10000; group++) {
    for (const Size bytes : {group, group * 10000, group * 10001}) {
      const TraceEvent event{TraceOp::Refused, 0, kNoTag, 0, bytes};
      ASSERT_EQ(formatter.format(&event, 1), "refused,," + std::to_string(bytes) + ",0,\n");
    }
  }
}

TEST_F(TraceRecorderTest, LosesNothingWhenItsBufferWraps) {
  start();
  const std::string expected = recordRandomEvents(600000);
  EXPECT_TRUE(finish() == expected);
  EXPECT_TRUE(warnings.empty());
}

TEST_F(TraceRecorderTest, FlushesWithoutBeingClosed) {
  start().onEvent(TraceEvent{TraceOp::Alloc, 0, kNoTag, 1, 8}, kNoBudget);
  EXPECT_TRUE(eventually([&] { return folder.read() == std::string(kHeader) + "alloc,1,8,0,\n"; }));
}

TEST_F(TraceRecorderTest, StopsOnAWholeRowAtItsSizeLimit) {
  start({kMiB, std::chrono::minutes(1)});
  expectStoppedPrefix(recordRandomEvents(400000), "limit of 1 MiB");
  EXPECT_LE(folder.read().size(), kMiB);
}

TEST_F(TraceRecorderTest, StopsOnAWholeRowWhenTheDiskIsFull) {
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{kMiB, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  start();
  const std::string whole = recordRandomEvents(400000);
  recorder.reset();
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);

  const std::string text = folder.read();
  const std::string rows = text.substr(0, text.find('#'));
  EXPECT_EQ(rows.back(), '\n');
  EXPECT_EQ(whole.compare(0, rows.size(), rows), 0);
  ASSERT_EQ(warnings.size(), 1U);
  EXPECT_TRUE(mentions(warnings[0], {"writing failed", "the pool goes on"}));
}

TEST_F(TraceRecorderTest, NeverWaitsLongForAWriterThatIsStuck) {
  std::promise<void> release;
  const auto hang = [&](const std::string& /*text*/) { release.get_future().wait(); };
  recorder.emplace(folder.file(), "VRAMPOOL_TRACE", hang,
                   TraceLimits{kKiB, std::chrono::milliseconds(1)});
  const std::string whole = recordRandomEvents(300000);
  release.set_value();
  const std::string text = finish();
  EXPECT_EQ(whole.compare(0, text.find('#'), text, 0, text.find('#')), 0);
  EXPECT_TRUE(mentions(text, {"# warning: recording stopped"}));
}

TEST_F(TraceRecorderTest, NeverOverwritesAFile) {
  std::ofstream(folder.file()) << "precious";
  const std::string stem = "trace." + std::to_string(getpid());
  EXPECT_EQ(start().path(), folder.file(stem + ".csv"));
  EXPECT_EQ(start().path(), folder.file(stem + "-2.csv"));
  EXPECT_EQ(finish(), "precious");
  EXPECT_EQ(folder.read(stem + ".csv"), kHeader);
  ASSERT_EQ(warnings.size(), 2U);
  EXPECT_TRUE(mentions(warnings[0], {"exists", stem + ".csv"}));
}

TEST_F(TraceRecorderTest, NumbersAFileWithNoExtension) {
  std::filesystem::create_directory(folder.file("a.b"));
  const TraceFile first(folder.file("a.b/run"), "");
  const TraceFile second(folder.file("a.b/run"), "");
  EXPECT_EQ(second.path(), first.path() + "." + std::to_string(getpid()));
}

TEST_F(TraceRecorderTest, RefusesAPathThatCannotBeWritten) {
  const auto opening = [](const std::string& path) {
    return [path] { const TraceFile file(path, "VRAMPOOL_TRACE"); };
  };
  EXPECT_TRUE(refuses(opening(folder.file("no/trace.csv")),
                      {"VRAMPOOL_TRACE", "no/trace.csv", "No such file"}));
  EXPECT_TRUE(refuses(opening(folder.file("")), {"VRAMPOOL_TRACE", "a folder"}));
}

}  // namespace
}  // namespace vrampool::trace
