package login

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"sluice/metadata"
)

func TestAListenersNameIsIgnoredWhereThereIsOnlyOne(t *testing.T) {
	way := WayOf(httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/?listenerName=internal", nil))
	if got := way.Listener(metadata.Gateway{PulsarAddr: "a:1"}); got.Pulsar != "a:1" {
		t.Errorf("the listener is %+v", got)
	}
}
