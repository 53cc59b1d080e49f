package source

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

func TestRegistryIsReadOverTLSInPagesAndWithinBounds(t *testing.T) {
	var strayed atomic.Bool
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayed.Store(true) }))
	defer other.Close()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch subject := strings.TrimSuffix(strings.TrimPrefix(r.URL.EscapedPath(), "/base/subjects"), "/versions"); {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case subject == "":
			page := []string{}
			for i, _ := strconv.Atoi(r.FormValue("offset")); i < 2500 && len(page) < shortList; i++ {
				page = append(page, fmt.Sprintf("s%04d", i))
			}
			_ = json.NewEncoder(w).Encode(page)
		case subject == "/a%2Fb":
			fmt.Fprint(w, "[2,1]")
		case subject == "/away":
			http.Redirect(w, r, other.URL, http.StatusFound)
		case subject == "/huge":
			fmt.Fprint(w, "[1]", strings.Repeat(" ", maxReplyBytes))
		case subject == "/gone":
			http.Error(w, `{"error_code":40401}`, http.StatusNotFound)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	s, err := Registry{URL: server.URL + "/base/", Token: "token", CA: string(ca)}.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if subjects, err := s.Subjects(t.Context()); err != nil || len(subjects) != 2500 {
		t.Errorf("got %d subjects, %v", len(subjects), err)
	}
	for subject, want := range map[string]string{"a/b": "[1 2] <nil>", "gone": "[] <nil>", "away": "redirected", "huge": "is over", "proxy": "404"} {
		if numbers, err := s.Versions(t.Context(), subject, true); !strings.Contains(fmt.Sprint(numbers, " ", err), want) {
			t.Errorf("%s: got %v, %v; want %s", subject, numbers, err, want)
		}
	}
	if strayed.Load() {
		t.Error("a redirect to another server was followed")
	}
}

func TestBadRegistrySettingsAreRefusedAndNotQuoted(t *testing.T) {
	for _, r := range []Registry{
		{URL: "127.0.0.1:8081"},
		{URL: "http://me:hunter2@127.0.0.1"},
		{URL: "http://127.0.0.1?hunter2"},
		{URL: "http://127.0.0.1", User: "me", Token: "hunter2"},
		{URL: "https://127.0.0.1", CA: "hunter2"},
	} {
		if err := r.Check(); !errors.Is(err, ErrSettings) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: got %v", r, err)
		}
	}
}
