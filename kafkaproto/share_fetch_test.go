package kafkaproto

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"sluice/gateway/record/recordtest"
	"sluice/gateway/subscription"
	"sluice/internal/id"
	"sluice/kafkaproto/group"
)

func TestShareFetch(t *testing.T) {
	runShareCases(t, 1, map[string]func(*testing.T, *shareRig){
		"MembersGetDifferentRecordsAndSettleThem": func(t *testing.T, r *shareRig) {
			r.fill(3, 3, 3)
			a, b := r.join("a"), r.join("b")
			if bases := basesOf(a.gets(4, "0-5#1").Records); !slices.Equal(bases, []int64{0, 3}) {
				t.Errorf("sent the batches at %v", bases)
			}
			strict := b.request(2)
			strict.ShareAcquireMode = recordLimit
			b.send(strict)
			b.got(strict, "6-7#1")
			b.acks(kerr.InvalidRecordState, 5, 6, ackAccept)
			b.acks(kerr.InvalidRequest, 6, 8, ackAccept)
			b.acks(kerr.InvalidRequest, 6, 7, 9)
			a.acks(nil, 0, 3, ackAccept, ackRelease, ackReject, ackGap)
			a.acks(kerr.InvalidRecordState, 2, 2, ackAccept)
			r.stands("0:1+6")

			next := b.request(9)
			next.Topics[0].Partitions[0].AcknowledgementBatches = []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: 6, LastOffset: 7, AcknowledgeTypes: []int8{ackAccept}},
			}
			b.send(next)
			if bases := basesOf(b.got(next, "1-1#2 8-8#1").Records); !slices.Equal(bases, []int64{0, 6}) {
				t.Errorf("sent the batches at %v", bases)
			}
			r.stands("0:1+4")
		},
		"LongPollEndsWithAWriteAReleaseOrADisconnection": func(_ *testing.T, r *shareRig) {
			a, b := r.join("a"), r.join("b")
			req := a.park()
			r.fill(2)
			a.got(req, "0-1#1")
			req = b.park()
			a.acks(nil, 1, 1, ackRelease)
			b.got(req, "1-1#2")
			req = b.park()
			_ = a.Close()
			b.got(req, "0-0#2")
		},
		"WaitsForMinBytes": func(_ *testing.T, r *shareRig) {
			r.fill(1)
			a := r.join("a")
			req := a.request(9)
			req.MinBytes, req.MaxWaitMillis = 1000, int32(patient.Milliseconds())
			a.send(req)
			r.admin.produce(r.name, 0, batchOf(1000))
			a.got(req, "0-1#1")
		},
		"LockLastsAsConfiguredAndDeliveriesRunOut": func(_ *testing.T, r *shareRig) {
			r.configure(group.ConfigShareLockDuration, "30")
			r.configure(group.ConfigShareDeliveryLimit, "2")
			r.fill(1)
			a, b := r.join("a"), r.join("b")
			a.gets(1, "0-0#1")
			r.configure(group.ConfigShareLockDuration, "60000")
			b.got(b.park(), "0-0#2")
			a.acks(kerr.InvalidRecordState, 0, 0, ackAccept)
			b.acks(nil, 0, 0, ackRenew)
			r.configure(group.ConfigShareRenew, "false")
			b.acks(kerr.InvalidRecordState, 0, 0, ackRenew)
			b.acks(nil, 0, 0, ackRelease)
			r.stands("0:1+0")
		},
		"LimitInFlightHoldsMembersBack": func(_ *testing.T, r *shareRig) {
			r.configure(group.ConfigShareMaxLocks, "2")
			r.fill(1, 1, 1)
			a, b := r.join("a"), r.join("b")
			a.gets(9, "0-1#1")
			b.gets(9, "")
			req := b.park()
			a.acks(nil, 0, 0, ackAccept)
			b.got(req, "2-2#1")
		},
		"StartsAtTheEndByDefault": func(_ *testing.T, r *shareRig) {
			r.configure(group.ConfigShareOffsetReset, "latest")
			r.fill(2)
			a := r.join("a")
			r.stands("0:-1-1")
			a.gets(9, "")
			r.fill(1)
			a.gets(9, "2-2#1")
		},
		"StartsByDuration": func(_ *testing.T, r *shareRig) {
			r.configure(group.ConfigShareOffsetReset, "by_duration:PT1H")
			now := time.Now()
			r.admin.produce(r.name, 0, recordtest.New(nil, now.Add(-2*time.Hour).UnixMilli(), now.Add(-time.Minute).UnixMilli(), now.UnixMilli()))
			r.join("a").gets(9, "1-2#1")
		},
		"FollowsDeletedRecords": func(t *testing.T, r *shareRig) {
			r.fill(2, 2, 2)
			a := r.join("a")
			a.gets(1, "0-1#1")
			log, err := r.gateway.Log(r.topic, 0)
			if err == nil {
				_, err = log.DeleteBefore(t.Context(), 3)
			}
			if err != nil {
				t.Fatal(err)
			}
			a.gets(9, "3-5#1")
			a.acks(nil, 0, 1, ackAccept)
			r.stands("0:3+3")
		},
		"ConvertsWhatPulsarWrote": func(t *testing.T, r *shareRig) {
			chunks := pulsarMessage(1, "one two three").Chunks("u", 3)
			r.appendPulsar(r.topic, 0, pulsarMessage(1, "").Batch(recordtest.Single{Value: []byte("a")}, recordtest.Single{Value: []byte("b")}))
			r.appendPulsar(r.topic, 0, chunks...)
			a := r.join("a")
			got := a.gets(9, "0-1#1 4-4#1").Records
			if want := r.admin.fetch(fetchRequest(r.topic, 0))[0].RecordBatches; !bytes.Equal(got, want) || !bytes.Contains(got, []byte("one two three")) {
				t.Errorf("got %q, and a Fetch %q", got, want)
			}
			r.stands("0:0+3")
		},
		"SessionKeepsItsEpochAndPartitions": func(t *testing.T, r *shareRig) {
			r.fill(1, 1, 1)
			a := r.join("a")
			refused := func(want *kerr.Error, epoch int32, edit func(*kmsg.ShareFetchRequest)) {
				t.Helper()
				req := a.request(1)
				a.session--
				if req.ShareSessionEpoch = epoch; edit != nil {
					edit(req)
				}
				expectCode(t, fmt.Sprint("epoch ", epoch), call[*kmsg.ShareFetchResponse](a.testConn, req).ErrorCode, want)
			}
			refused(kerr.ShareSessionNotFound, 1, nil)
			refused(kerr.ShareSessionNotFound, closingEpoch, nil)
			refused(kerr.InvalidRequest, 0, func(req *kmsg.ShareFetchRequest) { req.MemberID = nil })
			refused(kerr.InvalidRequest, 0, func(req *kmsg.ShareFetchRequest) { req.IsRenewAck = true })
			refused(kerr.InvalidRequest, 0, func(req *kmsg.ShareFetchRequest) {
				req.Topics[0].Partitions[0].AcknowledgementBatches = make([]kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch, 1)
			})
			refused(kerr.InvalidRequest, 0, func(req *kmsg.ShareFetchRequest) {
				for i := range int32(2 * maxShareSessionLogs) {
					req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: i + 1})
				}
			})
			a.gets(1, "0-0#1")
			refused(kerr.InvalidShareSessionEpoch, 2, nil)

			req := a.request(1)
			req.Topics = nil
			a.send(req)
			a.got(req, "1-1#1")
			req = a.request(1)
			req.Topics, req.ForgottenTopicsData = nil, []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: r.topic.ID, Partitions: []int32{0}}}
			if resp := call[*kmsg.ShareFetchResponse](a.testConn, req); len(resp.Topics) != 0 || resp.AcquisitionLockTimeoutMillis != 30_000 {
				t.Errorf("after the partition was forgotten: %+v", resp)
			}
			a.session = closingEpoch
			a.acks(nil, 0, 0, ackAccept)
			refused(kerr.ShareSessionNotFound, 4, nil)
			a.session = openingEpoch
			a.gets(9, "1-1#2 2-2#1")
		},
		"NamesWhatIsWrongWithAPartition": func(t *testing.T, r *shareRig) {
			a := r.member("a")
			req := a.request(1)
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: 1})
			req.Topics = append(req.Topics, kmsg.ShareFetchRequestTopic{TopicID: [16]byte{1}, Partitions: req.Topics[0].Partitions[:1]})
			got := call[*kmsg.ShareFetchResponse](a.testConn, req).Topics
			expectCode(t, "a group that nobody joined", got[0].Partitions[0].ErrorCode, kerr.UnknownServerError)
			expectCode(t, "a missing partition", got[0].Partitions[1].ErrorCode, kerr.UnknownTopicOrPartition)
			expectCode(t, "a missing topic", got[1].Partitions[0].ErrorCode, kerr.UnknownTopicID)
		},
	})
}

func TestShareAcknowledgementIsDurableBeforeItsReply(t *testing.T) {
	t.Parallel()
	r := newShareRig(t, startServer(t, testOptions{}), 1)
	r.fill(3)
	a := r.join("a")
	a.gets(9, "0-2#1")
	resume := r.stallDisk()
	req := a.ackRequest(0, 2, ackAccept, ackRelease, ackAccept)
	a.send(req)
	_ = a.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if _, err := a.Read(make([]byte, 1)); err == nil {
		t.Fatal("answered while the disk was stalled")
	}
	_ = a.SetReadDeadline(time.Now().Add(patient))
	resume()
	receive[*kmsg.ShareAcknowledgeResponse](a.testConn, req)

	r.testServer = r.restart()
	a.testConn, a.session = r.dial(), openingEpoch
	before := a.epoch
	if expectCode(t, "a heartbeat to the next coordinator", a.beat(), nil); a.epoch != before {
		t.Errorf("the member went from epoch %d to %d", before, a.epoch)
	}
	a.gets(9, "1-1#2")
}

func TestShareRequestsNameThePartitionsLeader(t *testing.T) {
	t.Parallel()
	_, other, topic, index := startPair(t)
	a := (&shareRig{testServer: other, name: "g", topic: topic}).member("a")
	fetch := a.request(1)
	fetch.Topics[0].Partitions[0].Partition = index
	fetched := call[*kmsg.ShareFetchResponse](a.testConn, fetch)
	if p := fetched.Topics[0].Partitions[0]; p.ErrorCode != kerr.NotLeaderForPartition.Code || p.CurrentLeader.LeaderID != 1 || fetched.NodeEndpoints[0].NodeID != 1 {
		t.Errorf("a fetch got %+v", fetched)
	}
	ack := a.ackRequest(0, 0, ackAccept)
	ack.Topics[0].Partitions[0].Partition = index
	acked := call[*kmsg.ShareAcknowledgeResponse](a.testConn, ack)
	if p := acked.Topics[0].Partitions[0]; p.ErrorCode != kerr.NotLeaderForPartition.Code || p.CurrentLeader.LeaderID != 1 || acked.NodeEndpoints[0].NodeID != 1 {
		t.Errorf("an acknowledgement got %+v", acked)
	}
}

func TestShareSessionsAreBoundedAndEndWithTheirConnections(t *testing.T) {
	t.Parallel()
	var sessions shareSessions
	a, b := shareMember{id: "a"}, shareMember{id: "b"}
	open := func(t *testing.T, who shareMember, logs int, want error) {
		t.Helper()
		if _, err := sessions.open(t.Context(), who, make([]id.Log, logs)); !errors.Is(err, want) {
			t.Fatalf("opening %s: got %v, want %v", who.id, err, want)
		}
	}
	t.Run("connection", func(t *testing.T) {
		open(t, a, maxShareSessionLogs+1, kerr.ShareSessionLimitReached)
		open(t, a, 2, nil)
		for i := range maxShareSessions - 1 {
			open(t, shareMember{id: fmt.Sprint(i)}, 1, nil)
		}
		open(t, a, 3, nil)
		open(t, b, 1, kerr.ShareSessionLimitReached)
	})
	eventually(t, "the session has ended", func() bool {
		sessions.mu.Lock()
		defer sessions.mu.Unlock()
		return len(sessions.byMember)+sessions.places.Held("")+sessions.logs.Held("") == 0
	})
	open(t, b, 1, nil)
}

func FuzzShareSettlements(f *testing.F) {
	f.Add(int64(0), int64(2), []byte{1, 2, 4}, int64(3), int64(9), []byte{1})
	f.Fuzz(func(t *testing.T, first1, last1 int64, types1 []byte, first2, last2 int64, types2 []byte) {
		acks := []shareAck{{first: first1, last: last1}, {first: first2, last: last2}}
		for i, types := range [][]byte{types1, types2} {
			for _, kind := range types {
				acks[i].types = append(acks[i].types, int8(kind))
			}
		}
		settlements, err := settlementsOf(acks, true)
		if err != nil {
			return
		}
		var last subscription.Settlement
		left := id.Offset(last1-first1) + id.Offset(last2-first2) + 2
		for _, one := range settlements {
			if one.From < last.To || one.To <= one.From {
				t.Fatalf("%v follows %v", one, last)
			}
			last, left = one, left-(one.To-one.From)
		}
		if left != 0 {
			t.Fatalf("%v became %v", acks, settlements)
		}
	})
}
