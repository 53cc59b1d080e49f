package kafkaproto

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
)

func TestAClientDoesNotCreateATopicInThePlaceOfTheSources(t *testing.T) {
	m := newMove(t)
	m.start("")
	m.from.createTopic("automatic", 3)
	m.same(len(m.to.dial().metadata(true, "automatic")[0].Partitions), "3")
	m.from.createTopic("explicit", 3)
	if _, err := m.to.admin.CreateTopic(t.Context(), 1, 1, nil, "explicit"); !errors.Is(err, kerr.TopicAlreadyExists) {
		t.Fatalf("creating it got %v", err)
	}

	_, err := m.to.admin.CreateTopic(t.Context(), 1, 1, nil, "new")
	m.ok(err)
	status, err := m.Status(t.Context(), catalog.Default(), "")
	m.ok(err)
	m.mentions(status.Warnings, "topic new was made here")
}

func TestRecordsOfACopyOrThatMayBeGoingBackCannotBeDeleted(t *testing.T) {
	m := newMove(t)
	refused := func() {
		t.Helper()
		var offsets kadm.Offsets
		offsets.Add(kadm.Offset{Topic: "t", At: 2})
		if resp, err := m.to.admin.DeleteRecords(t.Context(), offsets); !errors.Is(errors.Join(err, resp.Error()), kerr.PolicyViolation) {
			t.Fatalf("deleting got %v and %v", err, resp.Error())
		}
	}
	m.from.createTopic("t", 1)
	m.start("")
	m.to.write("t", "a", "b")
	refused()
	m.same(m.promote("t"), "")
	m.to.write("t", "c")
	m.to.deleteBefore("t", 1)
	m.same(m.rollBack("t"), "")
	refused()
}
