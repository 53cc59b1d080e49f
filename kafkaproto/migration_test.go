package kafkaproto

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"sluice/gateway/catalog"
	"sluice/geo/migrate"
)

func (s side) deleteBefore(topic string, offset int64) {
	s.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: topic, At: offset})
	if resp, err := s.admin.DeleteRecords(s.t.Context(), offsets); errors.Join(err, resp.Error()) != nil {
		s.t.Fatal(err, resp.Error())
	}
}

func TestMigrationKeepsOffsetsAcrossARestart(t *testing.T) {
	m := newMove(t)
	for _, name := range []string{"trimmed", "emptied", "unused", "txn", "left-behind"} {
		m.from.createTopic(name, 2)
	}
	m.from.write("trimmed", "a", "b", "c")
	m.from.write("trimmed", "d", "e", "f")
	m.from.deleteBefore("trimmed", 4)
	m.from.write("emptied", "a", "b")
	m.from.deleteBefore("emptied", 2)
	m.from.transact("one", "txn", "aborted")(kgo.TryAbort)
	m.from.transact("one", "txn", "kept")(kgo.TryCommit)
	end := m.from.transact("two", "txn", "open")

	m.start("trimmed|emptied|unused|txn")
	m.alike()
	eventually(t, "the starts follow", func() bool {
		return fmt.Sprint(m.to.bounds("trimmed")) == "4 6" && fmt.Sprint(m.to.bounds("emptied")) == "2 2"
	})
	m.same(m.to.read("trimmed"), "[4:e 5:f]")
	m.same(m.status("left-behind").State, "")

	start := m.stopTarget()
	end(kgo.TryAbort)
	m.from.write("txn", "last")
	start()
	m.alike()
	m.same(m.to.read("txn"), "[2:kept 6:last]")
}

func TestTopicsPartitionsAndConfigsFollowTheSource(t *testing.T) {
	m := newMove(t)
	m.to.createTopic("taken", 1)
	m.from.createTopic("taken", 1)
	m.start("")
	m.mentions(m.await("taken", migrate.Stopped).Problem, "was here before")
	m.mentions(m.status("taken").Problem, "save its records")
	_, err := m.to.admin.DeleteTopic(t.Context(), "taken")
	m.ok(err)
	m.await("taken", migrate.Following)

	_, err = m.from.admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"retention.ms": new("1234567")}, "late")
	m.ok(err)
	m.await("late", migrate.Following)
	grown, _ := m.to.admin.CreatePartitions(t.Context(), 1, "late")
	m.mentions(grown["late"].ErrMessage, "add partitions at its source")
	_, err = m.from.admin.CreatePartitions(t.Context(), 2, "late")
	m.ok(err)
	_, err = m.from.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Op: kadm.DeleteConfig, Name: "retention.ms"}, {Name: "cleanup.policy", Value: new("compact")}}, "late")
	m.ok(err)
	eventually(t, "the changes follow", func() bool {
		here := m.to.gateway.Catalog().List(catalog.Default())[0]
		return here.Partitions == 3 && here.Policy.Compacted() && here.Overrides.RetentionMs == nil
	})
	_, err = m.to.admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: new("5")}}, "late")
	m.ok(err)
	m.mentions(m.verify().Differences, "retention.ms is 5 here")

	m.from.write("taken", "kept")
	m.to.write("taken", "too")
	_, err = m.from.admin.DeleteTopic(t.Context(), "taken")
	m.ok(err)
	m.mentions(m.await("taken", migrate.Stopped).Problem, "has deleted the topic")
	m.same(m.to.read("taken"), "[0:kept 1:too]")
}

func TestTheCopyStopsWhenRetentionOvertakesIt(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.from.write("t", "a")
	m.start("")
	m.alike()
	start := m.stopTarget()
	m.from.write("t", "b", "c", "d")
	m.from.deleteBefore("t", 3)
	start()
	m.mentions(m.await("t", migrate.Stopped).Problem, "deleted offsets 1 to 2 before they were copied")
	m.mentions(m.promote("t"), "its copy has stopped")
	_, err := send(t, m.to.client(), "t", "x")
	if !errors.Is(err, kerr.PolicyViolation) {
		t.Fatalf("a write to a stopped topic got %v", err)
	}
}

func TestProducersWriteOnBothSidesAndThroughAPromotion(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.start("")
	m.await("t", migrate.Following)
	m.same(m.from.write("t", "there"), "0")
	m.same(m.to.write("t", "here"), "1")
	m.same(m.to.read("t"), "[0:there 1:here]") // with no wait: the write was confirmed here
	m.same(m.from.read("t"), "[0:there 1:here]")

	c := m.to.client(kgo.TransactionalID("refused"))
	m.ok(c.BeginTransaction())
	if _, err := send(t, c, "t", "x"); !errors.Is(err, kerr.PolicyViolation) {
		t.Fatalf("a transaction got %v", err)
	}

	var acked sync.Map
	var count atomic.Int64
	var stop atomic.Bool
	var producers sync.WaitGroup
	for p, c := range []*kgo.Client{m.to.client(), m.to.client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(0))} {
		producers.Go(func() {
			for i := 0; !stop.Load(); i++ {
				value := fmt.Sprint(p, "-", i)
				offset, err := send(t, c, "t", value)
				if err != nil {
					t.Error(err)
					return
				}
				acked.Store(fmt.Sprintf("%d:%s", offset, value), true)
				count.Add(1)
			}
		})
	}
	defer producers.Wait()
	defer stop.Store(true)
	m.same(m.promote("t"), "")
	enough := count.Load() + 20
	eventually(t, "writes go on", func() bool { return count.Load() > enough })
	stop.Store(true)
	producers.Wait()

	got := m.to.read("t")[2:]
	m.same(len(got), fmt.Sprint(count.Load()))
	for _, r := range got {
		if _, found := acked.Load(r); !found {
			t.Fatalf("nobody was told of %s", r)
		}
	}
	if there := m.from.read("t"); len(there) < 3 || len(there) > len(got)-18 {
		t.Fatalf("the source has %d records of %d", len(there), len(got)+2)
	}
	m.alike()
	m.from.write("t", "stray")
	eventually(t, "the stray write is seen", func() bool { return m.status("t").Strays == 1 })
	m.mentions(m.verify().Differences, "since the promotion")
	m.ok(m.Finish(t.Context(), catalog.Default()))
	m.to.write("t", "on")
}

func TestPromotionIsRefusedWhileTheSourceIsInUse(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.start("")
	end := m.from.transact("open", "t", "a")
	m.mentions(m.promote("t"), "a transaction is open at the source")
	end(kgo.TryCommit)

	var stop atomic.Bool
	var stray sync.WaitGroup
	c := m.from.client()
	stray.Go(func() {
		for !stop.Load() {
			_, _ = send(t, c, "t", "stray")
		}
	})
	refusal := m.promote("t")
	stop.Store(true)
	stray.Wait()
	m.mentions(refusal, "a producer still writes to the source")
	if err := m.Finish(t.Context(), catalog.Default()); !errors.Is(err, migrate.ErrConflict) {
		t.Fatalf("finishing got %v", err)
	}
	m.to.write("t", "forwarded")
	m.same(m.promote("t"), "")
	m.alike()
}

func TestAGroupMovesEitherWayAndIsNeverRewound(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.from.write("t", strings.Split("abcdefgh", "")...)
	m.from.commit("g", "t", 2, "meta")
	m.from.commit("ahead", "t", 100, "")
	m.start("")
	m.same(m.alike().Groups, "2")
	m.same(m.to.committed("g", "t"), "2/-1/meta")
	m.same(m.to.committed("ahead", "t"), "8/-1/")
	m.from.commit("g", "t", 1, "reset")
	m.same(m.to.committed("g", "t"), "1/-1/reset") // with no wait: reading it asks the source

	m.to.commit("g", "t", 5, "here")
	eventually(t, "the source follows", func() bool { return m.from.committed("g", "t") == "5/-1/here" })
	m.from.commit("g", "t", 3, "")
	m.alike()
	m.same(m.to.committed("g", "t"), "5/1/here")
	m.from.commit("g", "t", 7, "back")
	m.same(m.to.committed("g", "t"), "7/-1/back")

	for _, s := range []side{m.from, m.to} {
		s.client(kgo.ConsumerGroup("both"), kgo.ConsumeTopics("t"))
	}
	eventually(t, "the status warns", func() bool {
		status, err := m.Status(t.Context(), catalog.Default(), "")
		return err == nil && strings.Contains(fmt.Sprint(status.Warnings), "group both has members on both sides")
	})
}

func TestRollbackBeforePromotionCanBeUndone(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.start("")
	m.to.write("t", "a", "b")
	m.to.commit("g", "t", 2, "")
	m.same(m.rollBack("t"), "")
	m.same(m.from.committed("g", "t"), "2/-1/")
	if _, err := send(t, m.to.client(), "t", "x"); !errors.Is(err, kerr.PolicyViolation) {
		t.Fatalf("a write after the rollback got %v", err)
	}
	m.from.write("t", "c")
	m.start("")
	m.to.write("t", "d")
	m.same(m.to.read("t"), "[0:a 1:b 2:c 3:d]")
}

func TestRollbackAfterPromotionCopiesBackAndTranslates(t *testing.T) {
	m := newMove(t)
	for _, name := range []string{"plain", "txn"} {
		m.from.createTopic(name, 2)
		m.from.write(name, "old")
	}
	m.start("")
	m.same(m.promote(""), "")
	m.to.write("plain", "a", "b")
	m.to.commit("g", "plain", 2, "m")
	m.to.transact("p", "txn", "no", "never")(kgo.TryAbort)
	m.to.transact("p", "txn", "c", "d")(kgo.TryCommit)
	m.to.commit("g", "txn", 5, "")
	m.to.commit("done", "txn", 7, "")

	m.same(m.rollBack(""), "")
	m.same(m.from.read("plain"), "[0:old 1:a 2:b]")
	m.same(m.from.read("txn"), "[0:old 1:c 2:d]")
	m.same([]string{m.from.committed("g", "plain"), m.from.committed("g", "txn"), m.from.committed("done", "txn")}, "[2/-1/m 2/-1/ 3/-1/]")
	m.same(m.await("plain", migrate.RolledBack).Notes, "[]")
	m.mentions(m.status("txn").Notes, "the record at 4 here is at 1 at the source")
	m.same(m.rollBack(""), "")
	m.same(m.from.read("plain"), "[0:old 1:a 2:b]")
}
