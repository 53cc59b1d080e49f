package kafkaproto

import (
	"errors"
	"net/http/httptest"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"sluice/gateway/catalog"
	"sluice/geo/migrate"
	"sluice/geo/migrate/source"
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

func TestStartingAgainWithNoPatternAddsNoTopic(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("orders", 1)
	m.from.createTopic("stays", 1)
	m.start("order")
	_, err := m.Verify(t.Context(), catalog.Default(), "", "run")
	m.mentions(err, `none of the source's matches "order"`)
	m.start("orders")
	m.start("")
	status, err := m.Status(t.Context(), catalog.Default(), "")
	m.ok(err)
	m.same([]any{status.Patterns, len(status.Topics)}, "[[order orders] 1]")
}

func TestASourceThatIsNoBrokerIsNamedWithWhatToCheck(t *testing.T) {
	m, gone := newMove(t), httptest.NewServer(nil)
	gone.Close()
	addr := gone.Listener.Addr().String()
	err := m.Start(t.Context(), catalog.Default(), migrate.Request{Source: source.Settings{Seeds: []string{addr}}})
	m.mentions(err, "did not answer at "+addr)
	m.mentions(err, "as the gateways reach it")
}

func TestATopicThatIsMadeAgainAfterItsRollbackIsWarnedOf(t *testing.T) {
	m := newMove(t)
	m.from.createTopic("t", 1)
	m.start("")
	m.same(m.rollBack("t"), "")
	_, err := m.to.admin.DeleteTopic(t.Context(), "t")
	m.ok(err)
	m.to.createTopic("t", 1)
	m.awaitWarning("topic t was made here: the one that was rolled back has been deleted")
}
