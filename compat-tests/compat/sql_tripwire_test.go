package compat

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"

	"sluice/compat-tests/harness"
)

// A tripwire stands between each node and the object store. Once the store has taken a chosen
// object of a table, the node that wrote it hears no more about tables, and so stays at that
// point of its export until it is killed.
type tripwire struct {
	mu      sync.Mutex
	suffix  string   // of the objects that are counted
	left    int      // how many of them until it trips
	written []string // those that were counted
	caught  *harness.Node
}

// endpointFor returns the store's URL for one node.
func (w *tripwire) endpointFor(t *testing.T, n *harness.Node, store string) string {
	held := func(r *http.Request) bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.caught == n && strings.Contains(r.URL.Path, "/tables/")
	}
	proxy := &httputil.ReverseProxy{
		// The Host header stays, as it is signed.
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", store },
		ErrorLog: log.New(io.Discard, "", 0),
		ModifyResponse: func(resp *http.Response) error {
			r := resp.Request
			if r.Method == http.MethodPut && resp.StatusCode == http.StatusOK {
				w.count(n, r.URL.Path)
			}
			if held(r) {
				<-r.Context().Done()
			}
			return r.Context().Err()
		},
	}
	server := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if held(r) {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(rw, r)
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

func (w *tripwire) count(n *harness.Node, object string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.left > 0 && strings.HasSuffix(object, w.suffix) {
		w.written = append(w.written, "s3:/"+object)
		if w.left--; w.left == 0 {
			w.caught = n
		}
	}
}

// set lets go of any node, and trips at the count-th object from now whose name has the suffix.
func (w *tripwire) set(count int, suffix string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.suffix, w.left, w.written, w.caught = suffix, count, nil, nil
}

// await returns the node that was caught, and the URL of the object that it wrote last.
func (w *tripwire) await(t *testing.T) (n *harness.Node, object string) {
	t.Helper()
	await(t, "the export to write "+w.suffix, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		if n = w.caught; n != nil {
			object = w.written[len(w.written)-1]
		}
		return n != nil
	})
	return n, object
}
