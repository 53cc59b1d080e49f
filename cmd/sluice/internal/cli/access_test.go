package cli

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

const (
	adminPassword = "the-admin-password"
	userPassword  = "a-user-password"
)

func TestCommandsLogInAndKeepToTheirHome(t *testing.T) {
	t.Parallel()
	// A node must not take a client's variables for slips of its own.
	node := launch(t, nil, "standalone --auth", append(anyPorts(), "SLUICE_DATA_DIR="+t.TempDir(), "SLUICE_JOURNAL_SEGMENT_BYTES=1MiB",
		"SLUICE_ADMIN_PASSWORD="+adminPassword, "SLUICE_USER=a", "SLUICE_PASSWORD=b", "SLUICE_PASSWORD_FILE=b", "SLUICE_NEW_PASSWORD=c", "SLUICE_TOKEN=d",
		"SLUICE_TOKEN_FILE=d", "SLUICE_CA_FILE=e", "SLUICE_CLIENT_CERT=f", "SLUICE_CLIENT_KEY=g", "SLUICE_LISTENER_NAME=h")...)
	var runs []*run
	as := func(environ ...string) func(stdin, line string) *run {
		return func(stdin, line string) *run {
			runs = append(runs, launch(t, strings.NewReader(stdin), line, append(environ, "SLUICE_ADMIN_URL="+node.printed("HTTP"))...))
			return runs[len(runs)-1]
		}
	}
	stranger := as()
	root := as("SLUICE_USER=admin", "SLUICE_PASSWORD="+adminPassword, "SLUICE_NEW_PASSWORD="+userPassword)
	ann := as("SLUICE_USER=ann", "SLUICE_PASSWORD="+userPassword)

	stranger("", "topics list").fails("log in with --user")
	stranger("", "topics list --user admin").fails("set SLUICE_PASSWORD")
	stranger("wrong\n", "topics list --user admin --password-file -").fails("wrong user name or password")
	stranger("", "topics list --user admin --password-file "+adminPassword).fails("cannot be opened")
	stranger(adminPassword+"\n", "users whoami --user admin --password-file -").prints("Principal admin", "Role superuser")

	root("", "tenants create acme --admin-roles ann").succeeds()
	root("", "namespaces create acme/prod").succeeds()
	root("", "users create ann --home acme/prod --confined-to acme").succeeds()
	root("", "topics create orders").succeeds()

	// A bare name is in the home, by either protocol.
	ann("", "topics create orders -p 2").prints("2 partition")
	ann("", "topics create with:colon").prints("acme/prod/with:colon")
	ann("", "topics list").prints("acme/prod/orders 2")
	ann("", "topics set-message-ttl orders --ttl 1h").prints("acme/prod/orders")
	ann("", "namespaces list").prints("acme/prod")
	ann("", "topics list public/default").fails("not authorized")
	ann("a\n", "produce public/default/orders").fails("only the persistent topics of acme/prod")
	ann("", "status").fails("may not describe the cluster")
	ann("", "bench --partitions 1 --warmup 0s --max-bytes 10000").prints("MB/s")

	ann("", "users create app").fails("there is no new password")
	ann("", "users create app --no-password").succeeds()
	ann("", "users list").prints("ann acme/prod acme - SCRAM-SHA-256,SCRAM-SHA-512\napp acme/prod acme - -\n")
	ann("", "users update app --role superuser").fails("cannot be confined")
	token := strings.TrimSpace(ann("", "users token app --lifetime 1h").succeeds())
	runs = runs[:len(runs)-1]
	app := as("SLUICE_TOKEN=" + token)
	app("a\n", "produce orders").fails("TOPIC_AUTHORIZATION_FAILED")
	ann("", "topics grant-permission orders --role app").fails("--actions: it is missing")
	ann("", "topics grant-permission orders --role app --actions produce").succeeds()
	ann("", "acls add --principal app --operation read,describe --topic ord --group bill --prefixed").prints("Added 4 rule(s) to acme/prod")
	app("a\n", "produce acme/prod/orders").succeeds()
	app("", "consume orders --group billing --from earliest -n 1").prints("a\n")
	app("", "groups describe billing").prints("Lag 0")
	ann("", "topics permissions orders").prints("app produce")
	ann("", "acls remove --principal app --operation read --topic ord").fails("has no such rule")
	ann("", "acls remove --principal app --operation describe --topic ord --group bill --prefixed").prints("Removed 2 of 2")
	ann("", "acls list --principal app").prints("EFFECT\ngroup bill prefixed app * read allow\ntopic ord prefixed app * read allow\ntopic orders literal app * write allow\n")
	ann("", "namespaces grant-subscription-permission -s audit --roles x,y").succeeds()
	ann("", "namespaces revoke-subscription-permission -s audit --role x").succeeds()
	ann("", "namespaces subscription-permission").prints("audit y\n")
	app("new\n", "users passwd --new-password-file -").fails("logged in with its password")
	ann("first\n", "users passwd app --new-password-file -").succeeds()
	as("SLUICE_USER=app", "SLUICE_PASSWORD=first", "SLUICE_NEW_PASSWORD=second")("", "users passwd").succeeds()
	as("SLUICE_USER=app", "SLUICE_PASSWORD=first")("", "users whoami").fails("wrong user name or password")
	as("SLUICE_USER=app", "SLUICE_PASSWORD=second")("", "users whoami").prints("Confined to acme")
	ann("", "users revoke-tokens app").succeeds()
	app("", "users whoami").fails("revoked")

	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte(userPassword+userPassword+userPassword), 0o600); err != nil {
		t.Fatal(err)
	}
	ann("", "users issuers set idp --secret-file "+secret).fails("not authorized")
	root("", "users issuers set idp --home acme/prod --confined --secret-file "+secret).succeeds()
	root("", "users issuers list").prints("idp secret - - sub acme/prod true")
	root("", "users issuers delete idp").succeeds()
	root("", "users passwd ann --no-password").prints("Removed")
	ann("", "users whoami").fails("wrong user name or password")

	for _, r := range append(runs, node) {
		for _, secret := range []string{adminPassword, userPassword, token} {
			if strings.Contains(r.stdout.String()+r.stderr.String(), secret) {
				t.Errorf("%s printed %s", r.line, secret)
			}
		}
	}
}

func testUnenforcedRules(t *testing.T, n *run) {
	for _, line := range []string{"acls add --principal a --operation all --whole-namespace", "namespaces grant-permission --role a --actions consume"} {
		r := n.client(t, "", line+" --user nobody --password-file "+os.DevNull)
		r.fails("needs a password")
		r = launch(t, nil, line, "SLUICE_ADMIN_URL="+n.printed("HTTP"), "SLUICE_USER=a", "SLUICE_PASSWORD=b")
		if r.succeeds(); !strings.Contains(r.stderr.String(), "no --auth") {
			t.Errorf("%s gave no warning: %q", line, &r.stderr)
		}
	}
	launch(t, strings.NewReader("a\n"), "produce open", "SLUICE_ADMIN_URL="+n.printed("HTTP"), "SLUICE_TOKEN=unasked").succeeds()
}

func TestCredentialsFollowNoRedirect(t *testing.T) {
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	redirect := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusFound))
	defer redirect.Close()
	launch(t, nil, "users whoami --admin-url "+redirect.URL, "SLUICE_TOKEN=t").fails("302")
	if reached.Load() {
		t.Error("the redirect was followed")
	}
}

func TestClientFindsAClusterWhoseNodesHaveNoWhoami(t *testing.T) {
	replies := map[string]string{"/api/v1/status": `{"clusterId":"1","roles":["gateway"]}`, "/admin/v2/tenants": `["public"]`}
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if reply, ok := replies[r.URL.Path]; ok {
			_, _ = w.Write([]byte(reply))
			return
		}
		http.Error(w, `{"error":"Sluice does not serve that"}`, http.StatusNotImplemented)
	}))
	defer older.Close()
	launch(t, nil, "tenants list --admin-url "+older.URL).prints("public")
}
