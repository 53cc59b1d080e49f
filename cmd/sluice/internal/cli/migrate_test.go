package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"sluice/httpapi"
	"sluice/metadata"
)

// scripted stands for a gateway. It gives its replies in turn, and then the last again. One
// may begin with its status, and an empty one closes the connection.
type scripted struct {
	t    *testing.T
	addr string

	mu       sync.Mutex
	others   []metadata.Listener
	status   string // if set, it answers every GET, out of turn
	requests []string
}

func newScripted(t *testing.T, replies ...string) *scripted {
	s := &scripted{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if r.URL.Path == httpapi.IdentityPath {
			_ = json.NewEncoder(w).Encode(httpapi.Identity{Home: defaultNamespace, Gateway: true, Listeners: s.others})
			return
		}
		if r.Method == http.MethodGet && s.status != "" {
			fmt.Fprint(w, s.status)
			return
		}
		body, _ := io.ReadAll(r.Body)
		reply := replies[min(len(s.requests), len(replies)-1)]
		if s.requests = append(s.requests, fmt.Sprintf("%s %s %s", r.Method, r.URL, body)); reply == "" {
			panic(http.ErrAbortHandler)
		}
		code, rest, _ := strings.Cut(reply, " ")
		status, err := strconv.Atoi(code)
		if err == nil {
			reply = rest
		}
		w.WriteHeader(cmp.Or(status, http.StatusOK))
		fmt.Fprint(w, reply)
	}))
	t.Cleanup(server.Close)
	s.addr = server.Listener.Addr().String()
	return s
}

func (s *scripted) migrate(line string, environ ...string) *run {
	return launch(s.t, nil, "migrate "+line, append(environ, "SLUICE_ADMIN_URL="+s.addr)...)
}

func (s *scripted) asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

func TestMigrateStartSendsSettingsAndNoPath(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "client.properties")
	text := "bootstrap.servers=k:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=u\nsasl.password=${env:P}"
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--source PLAINTEXT://a:1,b:2":            `public/default/migration {"source":{"seeds":["a:1","b:2"]}`,
		"--source a:1 --rate 2MiB/s --topics o.*": `"topics":"o.*","rate":2097152`,
		"--source a:1 --rate unlimited":           `"rate":0`,
		"--source a:1 --namespace acme/prod":      "PUT /api/v1/namespaces/acme/prod/migration ",
		"--command-config " + file:                `{"seeds":["k:1"],"sasl":{"mechanism":"PLAIN","user":"u","password":"p"}}`,
		"--source a:1 --command-config " + file:   `{"seeds":["a:1"],"sasl"`,
	} {
		s := newScripted(t, "204", `{"source":["a:1"]}`)
		s.migrate("start "+flags, "P=p").prints("No topic matches yet")
		if got := s.asked()[0]; !strings.Contains(got, want) || strings.Contains(got, `"rate"`) != strings.Contains(flags, "--rate") {
			t.Errorf("%s sent %s", flags, got)
		}
	}
}

func TestMigrateRefusesMistakesBeforeItActs(t *testing.T) {
	s := newScripted(t, "204")
	for line, want := range map[string]string{
		"start":                              "--source HOST:PORT",
		"start --source a:b":                 "not HOST:PORT",
		"start --source a:1 --rate fast":     "not a size",
		"start --command-config absent.conf": "absent.conf: no such file",
		"promote":                            "say what to promote, with --topics REGEX or --all",
		"rollback --topics=":                 "with --topics REGEX or --all",
		"rollback --all --topics a":          "not both",
		"finish --namespace prod":            "not TENANT/NAMESPACE",
	} {
		s.migrate(line).fails(want)
	}
	if got := s.asked(); len(got) > 0 {
		t.Errorf("sent %q", got)
	}
}

func TestMigrateStatusShowsWhatNeedsAttention(t *testing.T) {
	s := newScripted(t, `{"source":["k:1"],"clusterId":"c","patterns":["[a-d]","e"],"warnings":["group g\u001b has members on both sides"],"topics":[
		{"topic":"a","state":"replaying","partitions":3,"lag":900,"bytesPerSecond":2097152,"secondsLeft":90},
		{"topic":"b","state":"replaying","partitions":1,"lag":5},
		{"topic":"c","state":"following","partitions":1,"secondsLeft":0,"direct":true},
		{"topic":"d","state":"stopped","problem":"it was truncated"},
		{"topic":"e","state":"promoted","partitions":1,"strays":2}]}`)
	s.migrate("status --topics a+|b").prints("Chosen topics [a-d]|e", "a replaying 3 900 2.0 MiB/s 1m30s -", "b replaying 1 5 0 B/s unknown", "c following 1 0 0 B/s - yes",
		"d: it was truncated", "e: the source has taken 2 offsets since", "group g has members on both sides")
	if got := s.asked()[0]; !strings.Contains(got, "?topics=a%2B%7Cb") {
		t.Errorf("sent %s", got)
	}
}

func TestMigrateVerifyRidesOutFailuresWithOneRun(t *testing.T) {
	t.Parallel()
	const same = `{"done":true,"groups":1,"partitions":[{"topic":"a","partition":2,"start":5,"end":9,"records":4,"hash":"abc","sourceHash":"abc"}]}`
	first, second := newScripted(t, `502 {"error":"the source did not answer"}`, ""), newScripted(t, `503 {"error":"starting"}`, `{"waiting":"the copy"}`, same)
	first.mu.Lock()
	first.others = []metadata.Listener{{HTTP: first.addr}, {HTTP: second.addr}}
	first.mu.Unlock()
	first.migrate("verify").prints("a 2 5 9 4 0 abc abc same", "Compared 4 records in 1 partition", "0 differences")
	if all := append(first.asked(), second.asked()...); len(all) != 5 || len(slices.Compact(all)) != 1 {
		t.Errorf("sent %q", all)
	}
}

func TestMigrateFailsWithItsReport(t *testing.T) {
	for _, c := range []struct{ line, reply, stdout, stderr string }{
		{"verify", `{"done":true,"partitions":[{"topic":"a","offset":7}],"differences":["one","two"]}`, "differs at offset 7", "the two sides differ: one (and 1 more)"},
		{"verify --json", `{"done":true,"differences":["one"]}`, `"one"`, "the two sides differ: one"},
		{"promote --all", `{"refused":["one","two"]}`, "Refused:\n  one\n  two\n", "the promotion was refused: one"},
		{"rollback --all", `{"refused":["one"]}`, "Refused:\n  one\n", "the rollback was refused: one"},
		{"promote --all", `404 {"error":"no migration"}`, "", "no migration"},
	} {
		s := newScripted(t, c.reply)
		r := s.migrate(c.line)
		if r.fails(c.stderr); !strings.Contains(r.stdout.String(), c.stdout) || len(s.asked()) != 1 {
			t.Errorf("%s sent %q and printed:\n%s", c.line, s.asked(), &r.stdout)
		}
	}
}

func TestMigrateWaitsOnlyWhileThereIsProgress(t *testing.T) {
	t.Parallel()
	var gaining []string
	for lag := range 5 {
		gaining = append(gaining, fmt.Sprintf(`{"waiting":"%d offsets"}`, 5-lag))
	}
	slow := newScripted(t, append(gaining, `{"done":true,"topics":[{"topic":"a","state":"promoted","heldMs":120}]}`)...).migrate("promote --all --patience 1s --quiet-for 0")
	stuck := newScripted(t, `{"waiting":"the source","topics":[{"topic":"a","state":"promoted"}]}`).migrate("rollback --all --patience 1s")
	down := newScripted(t, "").migrate("verify --patience 1s")
	limited := newScripted(t, `{"waiting":"the copy"}`).migrate("verify --timeout 1s")
	throttled := newScripted(t, append(slices.Repeat([]string{`{"waiting":"partition 0"}`}, 4), `{"done":true}`)...)
	throttled.mu.Lock()
	throttled.status = `{"topics":[{"state":"replaying","bytesPerSecond":1}]}`
	throttled.mu.Unlock()
	throttled.migrate("verify --patience 1s").prints("0 differences")
	slow.prints("a promoted 120ms")
	stuck.fails("(0 of 1 topic rolled-back)")
	stuck.fails("no progress for 1s, and was waiting for the source")
	down.fails("no progress for 1s")
	limited.fails("verify is not done after 1s")
}

func TestMigrateRollbackSaysWhereOffsetsMoved(t *testing.T) {
	const unchanged = "changed no offset"
	newScripted(t, `{"done":true,"topics":[{"topic":"a","state":"rolled-back"}]}`).migrate("rollback --all").prints(unchanged)
	r := newScripted(t, `{"done":true,"topics":[{"topic":"a","state":"rolled-back","notes":["9 is at 7"]}]}`).migrate("rollback --all")
	if r.prints("Not kept:\n a: 9 is at 7"); strings.Contains(r.stdout.String(), unchanged) {
		t.Errorf("printed:\n%s", &r.stdout)
	}
}
