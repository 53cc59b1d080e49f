package sasl

import (
	"context"
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"sluice/gateway/auth"
	"sluice/gateway/gatewaytest"
)

func TestBearerMessagesAreReadAsRFC7628HasThem(t *testing.T) {
	for message, want := range map[string]string{
		"n,,^auth=Bearer t^^":                           "/t",
		"y,a=a=2Cb=3D,^host=h^port=1^auth=bearer  t=^^": "a,b=/t=",
		"n,,^auth=Bearer t^logicalCluster=x y^^":        "/t",
		"n,,^auth=Bearer t^":                            "",
		"n,^auth=Bearer t^^":                            "",
		"p=tls-unique,,^auth=Bearer t^^":                "",
		"n,bob,^auth=Bearer t^^":                        "",
		"n,,^auth=Basic t^^":                            "",
		"n,,^auth=Bearer t^auth=Bearer u^^":             "",
		"n,,^auth=Bearer t^bare^^":                      "",
		"n,,^auth=Bearer ^^":                            "",
		"^":                                             "",
	} {
		if name, token, ok := parseBearer(strings.ReplaceAll(message, "^", "\x01")); ok != (want != "") || ok && name+"/"+token != want {
			t.Errorf("%s: got %q, %q, %v", message, name, token, ok)
		}
	}
}

func FuzzBearer(f *testing.F) {
	f.Add("n,a=bob,\x01auth=Bearer a.b.c\x01k=v\x01\x01")
	f.Fuzz(func(t *testing.T, message string) {
		_, token, ok := parseBearer(message)
		if !ok {
			return
		}
		_, again, err := oauth.Auth{Token: token}.AsMechanism().Authenticate(t.Context(), "")
		if _, got, _ := parseBearer(string(again)); err != nil || got != token || !strings.Contains(message, token) {
			t.Errorf("%q holds %q, which comes back as %q: %v", message, token, got, err)
		}
	})
}

// FuzzLogin requires that nothing but the password logs in, and that a failure is final.
func FuzzLogin(f *testing.F) {
	authority := gatewaytest.New(f).Start(f, gatewaytest.Enforce).Auth()
	right := "\x00" + auth.AdminName + "\x00" + gatewaytest.Password
	f.Add(plainName, right, "")
	f.Add(plainName, "\x00admin\x00wrong", right)
	f.Add(plainName, "other"+right, "")
	f.Add(string(auth.SCRAMSHA256), "n,,n=admin,r=x", "c=biws,r=x,p=AAAA")
	f.Add(bearerName, "n,,\x01auth=Bearer e30.e30.\x01\x01", "\x01")
	f.Add("GSSAPI", right, right)
	f.Fuzz(func(t *testing.T, mechanism, first, second string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		if first != right {
			cancel() // which spares the delay after a failure
		}
		l := NewLogin(authority, netip.IPv6Loopback())
		_, failure := l.Handshake(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: mechanism})
		for _, message := range []string{first, second} {
			_, err := l.Authenticate(ctx, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)})
			if failure != nil && err == nil {
				t.Fatalf("the login went on after %v", failure)
			}
			failure = errors.Join(failure, err)
		}
		if in := l.Principal() != nil; in && !strings.Contains(first, right) || !in && mechanism == plainName && first == right {
			t.Errorf("logged in: %v, after %v", in, failure)
		}
	})
}
