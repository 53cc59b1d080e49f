package migrate

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"sluice/gateway/auth"
)

// userLines has every form of alice's password, which is "s3,cr:et]".
func userLines(t testing.TB) (lines []string, alice *auth.User) {
	const password, salt = "s3,cr:et]", "pepper"
	v, err := auth.Derive(auth.SCRAMSHA512, password, []byte(salt), 4096)
	salted, err2 := pbkdf2.Key(sha512.New, password, []byte(salt), 4096, sha512.Size)
	if err != nil || err2 != nil {
		t.Fatal(err, err2)
	}
	b64 := base64.StdEncoding.EncodeToString
	keys := fmt.Sprintf("salt=%s,stored_key=%s,server_key=%s,iterations=4096", b64(v.Salt), b64(v.StoredKey), b64(v.ServerKey))
	dumped := func(kind, name string, key []byte) string {
		return fmt.Sprintf(`| offset: 7 CreateTime: 1 keySize: -1 payload: {"type":"%s_CREDENTIAL_RECORD","version":0,"data":{"name":%q,"mechanism":2,"salt":%q,"storedKey":%q,"serverKey":%q,"iterations":4096}}`+"\n",
			kind, name, b64(v.Salt), b64(key), b64(v.ServerKey))
	}
	return []string{
		"\ufeff# staff\r\n\r\nalice:" + password + "\r\n",
		`SCRAM-SHA-512=[name=alice,password="` + password + `"]`,
		fmt.Sprintf(`SCRAM-SHA-512=[name="alice",iterations=4096,salt=%q,saltedpassword=%q]`, b64(v.Salt), b64(salted)),
		"alice\tSCRAM-SHA-256=[password=other],SCRAM-SHA-512=[iterations=8192,password=\"" + password + `"]`,
		"Configs for user-principal 'bob' are producer_byte_rate=1\nConfigs for user-principal 'alice' are SCRAM-SHA-512=" + keys + ",consumer_byte_rate=5",
		`alice {"version":1,"config":{"producer_byte_rate":"7","SCRAM-SHA-512":"` + keys + `"}}`,
		dumped("USER_SCRAM", "alice", v.ServerKey) + dumped("USER_SCRAM", "bob", v.StoredKey) + dumped("USER_SCRAM", "alice", v.StoredKey) + dumped("REMOVE_USER_SCRAM", "bob", nil),
	}, &auth.User{Verifiers: map[auth.Mechanism]auth.Verifier{auth.SCRAMSHA512: v}}
}

func TestEveryFormOfAUserGivesItsPassword(t *testing.T) {
	lines, alice := userLines(t)
	for _, line := range lines {
		users, err := ParseUsers("users.txt", []byte(line))
		if err != nil || len(users) != 1 || users[0].Name != "alice" || !users[0].Credentials[auth.SCRAMSHA512].isIn(alice, auth.SCRAMSHA512) {
			t.Errorf("%s: got %+v, %v", line, users, err)
		}
	}
}

func TestBadUserIsRefusedByItsLineAndNoSecretIsQuoted(t *testing.T) {
	for line, want := range map[string]string{
		"hunter2":         "not NAME:PASSWORD",
		"bob hunter2:x":   "not NAME:PASSWORD",
		"bob:":            "no password",
		"*:hunter2":       "cannot be named",
		"alice:hunter2":   "already has",
		"bob {hunter2":    "not ZooKeeper's",
		"bob:hunter2\xff": "UTF-8",
		"SCRAM-SHA-512=[name=bob,password=hunter2":                "MECHANISM=[",
		"SCRAM-SHA-512=[name=bob,password=a,hunter2]":             "field 3",
		"SCRAM-SHA-1=[name=bob,password=hunter2]":                 "a mechanism is",
		"SCRAM-SHA-512=[name=bob,password=hunter2,iterations=10]": "not 10",
		"SCRAM-SHA-512=[name=bob,saltedpassword=hunter2=]":        "needs a salt",
		"bob SCRAM-SHA-512=salt=hunter2!":                         "salt is not base64",
		"bob SCRAM-SHA-512=iterations=4096":                       "no password",
	} {
		_, err := ParseUsers("users.txt", []byte("alice:x\n"+line))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "users.txt:2: ") || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %v, want %s", line, err, want)
		}
	}
}

func FuzzParseUsers(f *testing.F) {
	lines, _ := userLines(f)
	for _, line := range lines {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		users, _ := ParseUsers("f", text)
		for _, u := range users {
			for m, c := range u.Credentials {
				if c.check(m) != nil || auth.CheckName(u.Name) != nil {
					t.Fatalf("the cluster would refuse %+v", u)
				}
			}
		}
	})
}
