package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"sluice/gateway"
	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is a handler on a real gateway, as one user sees it.
type site struct {
	t       testing.TB
	ctx     context.Context
	gateway *gateway.Gateway
	handler *Handler
	user    string
}

func start(t *testing.T, edit func(*gateway.Config)) site {
	t.Parallel()
	return siteOf(t, gatewaytest.New(t).Start(t, edit))
}

func siteOf(t testing.TB, g *gateway.Gateway) site {
	h := New(Config{Gateway: func() *gateway.Gateway { return g }, Logger: slog.New(slog.DiscardHandler)})
	return site{t, t.Context(), g, h, auth.AdminName}
}

func (s site) as(user string) site {
	s.user = user
	return s
}

func (s site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// send takes METHOD PATH.
func (s site) send(request, body string) (status int, reply string) {
	method, path, _ := strings.Cut(request, " ")
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(s.ctx, method, path, strings.NewReader(body))
	if s.gateway.Auth().Enforced() {
		r.SetBasicAuth(s.user, gatewaytest.Password)
	}
	if s.handler.ServeHTTP(w, r); w.Header().Get("Content-Type") != contentType {
		s.t.Errorf("%s was answered as %s", request, w.Header().Get("Content-Type"))
	}
	return w.Code, strings.TrimSpace(w.Body.String())
}

// ok expects a whole reply, in which ... stands for anything.
func (s site) ok(request, body, want string) {
	s.t.Helper()
	status, reply := s.send(request, body)
	rest, parts := reply, strings.Split(want, "...")
	fits := strings.HasPrefix(reply, parts[0]) && strings.HasSuffix(reply, parts[len(parts)-1]) && (len(parts) > 1 || reply == want)
	for _, part := range parts {
		var found bool
		_, rest, found = strings.Cut(rest, part)
		fits = fits && found
	}
	if status != 200 || !fits {
		s.t.Errorf("%s %.200s as %s:\ngot  %d %s\nwant %s", request, body, s.user, status, reply, want)
	}
}

// refused expects an error code, as Confluent numbers them, and some words of its message.
func (s site) refused(request, body string, errorCode int, words string) {
	s.t.Helper()
	status, reply := s.send(request, body)
	var got struct {
		Code    int `json:"error_code"`
		Message string
	}
	_ = json.Unmarshal([]byte(reply), &got)
	if got.Code != errorCode || fmt.Sprint(status) != fmt.Sprint(errorCode)[:3] || !strings.Contains(got.Message, words) {
		s.t.Errorf("%s %.200s as %s:\ngot  %d %s\nwant %d %s", request, body, s.user, status, reply, errorCode, words)
	}
}

// record is the text of an Avro record, with fields as NAME:TYPE or NAME:TYPE=DEFAULT.
func record(name string, fields ...string) string {
	for i, field := range fields {
		field, value, has := strings.Cut(field, "=")
		fieldName, kind, _ := strings.Cut(field, ":")
		if has {
			value = `,"default":` + value
		}
		fields[i] = fmt.Sprintf(`{"name":%q,"type":%q%s}`, fieldName, kind, value)
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(fields, ","))
}

// with is the body that carries a schema, and more fields.
func with(text string, more ...string) string {
	quoted, _ := json.Marshal(text)
	return "{" + strings.Join(append(more, `"schema":`+string(quoted)), ",") + "}"
}

func refersTo(name, subject string, version int) string {
	return fmt.Sprintf(`"references":[{"name":%q,"subject":%q,"version":%d}]`, name, subject, version)
}

func (s site) register(subject, body string, id, version int) {
	s.t.Helper()
	s.ok("POST /subjects/"+subject+"/versions", body, fmt.Sprintf(`{"id":%d,"version":%d}`, id, version))
}
