// Package s3test is an S3 server in memory, for tests.
//
// It has one bucket and the few calls that offload needs. It holds them to S3's
// documented limits, checks signatures, and pages its listings early. It also
// refuses what Google Cloud Storage's XML API does not take: checksum headers
// and trailers, chunked bodies, preconditions, deleting many objects at once,
// and a signature over Accept-Encoding. Anybody may read an object.
package s3test

import (
	"encoding/xml"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// The server's one bucket, and its one user.
const (
	Bucket    = "sluice-test"
	Region    = "us-east-1"
	AccessKey = "test-access-key"
	SecretKey = "test-secret-key"
)

// Call is one request. Op is S3's name for it, such as "UploadPart".
type Call struct{ Op, Key string }

// Fault is what befalls a call. The zero value is nothing.
type Fault struct {
	Delay time.Duration
	Hang  bool // until the client gives up
	// Code is an error to answer with. SlowDown has status 503, AccessDenied 403
	// and others 500, but that of a CompleteMultipartUpload follows a 200.
	Code   string
	Landed bool // with Hang or Code: the call takes effect first
	// Damage flips a bit in the middle of a request's or a GetObject's body.
	Damage bool
	Cut    bool // the connection breaks in the middle of a GetObject's body
}

// Server serves on loopback until Close.
type Server struct {
	URL  string
	http *httptest.Server
	done chan struct{}

	mu      sync.Mutex        // guards the rest
	objects map[string][]byte // never changed in place
	uploads map[string]*upload
	begun   int
	hook    func(Call) Fault
	skew    time.Duration
}

// Start returns a running server with an empty bucket.
func Start() *Server { return start((*httptest.Server).Start) }

// StartTLS is Start for HTTPS, over which the SDK frames bodies in other ways.
// Certificate returns what a client must trust.
func StartTLS() *Server { return start((*httptest.Server).StartTLS) }

func start(listen func(*httptest.Server)) *Server {
	s := &Server{objects: map[string][]byte{}, uploads: map[string]*upload{}, done: make(chan struct{})}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.http.Config.ErrorLog = log.New(io.Discard, "", 0)
	listen(s.http)
	s.URL = s.http.URL
	return s
}

// Certificate is that of a server from StartTLS, in DER.
func (s *Server) Certificate() []byte { return s.http.Certificate().Raw }

// Close ends every request and stops the server.
func (s *Server) Close() {
	close(s.done)
	s.http.CloseClientConnections()
	s.http.Close()
}

// Env is the environment, as "NAME=value", that points the AWS SDK at this
// server and at nothing else.
func (s *Server) Env() []string { return Env(s.URL) }

// Env is Server.Env for any server that knows the same user.
func Env(endpoint string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + endpoint, "AWS_ENDPOINT_URL_S3=" + endpoint, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_REGION=" + Region, "AWS_ACCESS_KEY_ID=" + AccessKey, "AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Inject has hook decide the fate of each later call. It is called with no lock
// held, from many goroutines, and may block. Nil heals the server.
func (s *Server) Inject(hook func(Call) Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hook = hook
}

// Skew sets the server's clock so far ahead of its clients'.
func (s *Server) Skew(by time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skew = by
}

// Keys lists the objects in order.
func (s *Server) Keys() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.objects))
}

// Bytes returns an object, which must not be changed, or nil.
func (s *Server) Bytes(key string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.objects[key]
}

// Put stores an object without a request. data must not be changed afterwards.
func (s *Server) Put(key string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects[key] = data
}

// Unfinished lists the keys of the uploads that are neither complete nor aborted.
func (s *Server) Unfinished() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var keys []string
	for _, u := range s.sortedUploads() {
		keys = append(keys, u.Key)
	}
	return keys
}

// request is a call that passed the checks that all have in common.
type request struct {
	*http.Request
	key  string
	body []byte
	tag  string // the body's ETag
}

// reply has a document or else data.
type reply struct {
	status   int // zero is 200
	header   map[string]string
	document any
	data     []byte
}

func failure(status int, code, message string) reply {
	return reply{status: status, document: struct {
		XMLName       xml.Name `xml:"Error"`
		Code, Message string
	}{Code: code, Message: message}}
}

// operation is a call that the server knows. Its handler runs under the lock.
type operation struct {
	name, method string
	keyed        bool
	parameters   []string // the first, unless empty, tells it from others
	handle       func(*Server, request) reply
}

var operations = []operation{
	{"ListObjectsV2", http.MethodGet, false, []string{"list-type", "prefix", "start-after", "continuation-token"}, (*Server).listObjects},
	{"ListMultipartUploads", http.MethodGet, false, []string{"uploads", "prefix", "key-marker", "upload-id-marker"}, (*Server).listUploads},
	{"CreateMultipartUpload", http.MethodPost, true, []string{"uploads"}, (*Server).begin},
	{"UploadPart", http.MethodPut, true, []string{"uploadId", "partNumber"}, (*Server).part},
	{"CompleteMultipartUpload", http.MethodPost, true, []string{"uploadId"}, (*Server).complete},
	{"AbortMultipartUpload", http.MethodDelete, true, []string{"uploadId"}, (*Server).abort},
	{"PutObject", http.MethodPut, true, nil, (*Server).put},
	{"GetObject", http.MethodGet, true, nil, (*Server).get},
	{"DeleteObject", http.MethodDelete, true, nil, (*Server).delete},
}

func (o operation) matches(r *http.Request, key string) bool {
	query := r.URL.Query()
	for name := range query {
		if !slices.Contains(o.parameters, name) {
			return false
		}
	}
	return r.Method == o.method && o.keyed == (key != "") && (o.parameters == nil || query.Has(o.parameters[0]))
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	bucket, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	i := slices.IndexFunc(operations, func(o operation) bool { return o.matches(r, key) })
	if i < 0 {
		write(w, failure(http.StatusNotImplemented, "NotImplemented", "no such call or parameter: "+r.Method+" "+r.RequestURI), Fault{})
		return
	}
	op := operations[i]
	s.mu.Lock()
	hook, now := s.hook, time.Now().Add(s.skew)
	s.mu.Unlock()
	w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
	var fault Fault
	if hook != nil {
		fault = hook(Call{op.name, key})
	}
	if fault.Delay > 0 && !s.wait(r, time.After(fault.Delay)) {
		panic(http.ErrAbortHandler)
	}
	if fault.Damage && len(body) > 0 {
		body[len(body)/2] ^= 0x10
	}

	call := request{Request: r, key: key, body: body}
	out, ok := call.check(op.name, bucket, now)
	if ok && (fault.Landed || !fault.Hang && fault.Code == "") {
		s.mu.Lock()
		out = op.handle(s, call)
		s.mu.Unlock()
	}
	switch {
	case fault.Hang:
		s.wait(r, nil)
		panic(http.ErrAbortHandler)
	case fault.Code == "SlowDown":
		out = failure(http.StatusServiceUnavailable, fault.Code, "injected")
	case fault.Code == "AccessDenied":
		out = failure(http.StatusForbidden, fault.Code, "injected")
	case fault.Code != "" && op.name == "CompleteMultipartUpload":
		out = failure(http.StatusOK, fault.Code, "injected")
	case fault.Code != "":
		out = failure(http.StatusInternalServerError, fault.Code, "injected")
	}
	write(w, out, fault)
}

// wait reports whether the event came before the request's or the server's end.
func (s *Server) wait(r *http.Request, event <-chan time.Time) bool {
	select {
	case <-event:
		return true
	case <-r.Context().Done():
	case <-s.done:
	}
	return false
}

func write(w http.ResponseWriter, out reply, fault Fault) {
	if out.document != nil {
		text, err := xml.Marshal(out.document)
		if err != nil {
			panic(err)
		}
		w.Header().Set("Content-Type", "application/xml")
		out.data, fault = append([]byte(xml.Header), text...), Fault{}
	}
	for name, value := range out.header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(max(out.status, http.StatusOK))
	if fault.Damage && len(out.data) > 0 {
		out.data = slices.Clone(out.data)
		out.data[len(out.data)/2] ^= 0x10
	}
	if fault.Cut {
		out.data = out.data[:len(out.data)/2]
	}
	_, _ = w.Write(out.data) // a client that has gone needs no answer
}
