package trino

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// Registry is how to reach the cluster's schemas.
type Registry struct {
	// URLs have no slash at their end, and are tried in turn.
	URLs []string
	// Client bounds how long each is waited for.
	Client *http.Client
	// Sign adds the credentials to a request.
	Sign func(*http.Request)
}

// A relay reads schemas on behalf of Trino, whose registry client can be given neither a
// login nor a certificate. It serves only those who know its prefix.
type relay struct {
	Registry
	prefix string
}

// serve returns the URL for Trino.
func (r Registry) serve(ctx context.Context) (url string, stop func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
	if err != nil {
		return "", nil, err
	}
	handler := relay{r, "/" + rand.Text()}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(listener) // if it fails, Trino's queries say so
	}()
	return "http://" + listener.Addr().String() + handler.prefix, func() {
		_ = server.Close() // nobody is left to answer
		<-done
		r.Client.CloseIdleConnections()
	}, nil
}

func (r relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	target := req.URL.RequestURI()
	if len(target) < len(r.prefix) || subtle.ConstantTimeCompare([]byte(target[:len(r.prefix)]), []byte(r.prefix)) != 1 {
		http.NotFound(w, req)
		return
	}
	target = target[len(r.prefix):]
	if req.Method != http.MethodGet || !readsSchemas(strings.TrimPrefix(req.URL.Path, r.prefix)) {
		http.Error(w, "only schemas are read through here", http.StatusForbidden)
		return
	}
	resp, err := r.get(req.Context(), target)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer func() { _ = resp.Body.Close() }() // only read
	w.Header().Set("Content-Type", resp.Header.Get("Content-Type"))
	w.WriteHeader(resp.StatusCode)
	if _, err := io.Copy(w, resp.Body); err != nil {
		panic(http.ErrAbortHandler) // so that a part does not pass for the whole
	}
}

func readsSchemas(path string) bool {
	return (path == "/subjects" || strings.HasPrefix(path, "/subjects/") || strings.HasPrefix(path, "/schemas/")) &&
		!strings.Contains(path+"/", "/../")
}

// get returns the answer of the first gateway that serves.
func (r Registry) get(ctx context.Context, target string) (*http.Response, error) {
	var failures []error
	for i, base := range r.URLs {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+target, nil)
		if err != nil {
			return nil, err
		}
		r.Sign(req)
		resp, err := r.Client.Do(req)
		switch {
		case err != nil:
			failures = append(failures, err)
		case resp.StatusCode >= http.StatusInternalServerError && i < len(r.URLs)-1:
			_ = resp.Body.Close() // not read
		default:
			return resp, nil
		}
	}
	return nil, errors.Join(errors.New("no gateway answers"), errors.Join(failures...))
}
