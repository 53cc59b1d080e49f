package clientconfig

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"sluice/geo/migrate/source"
)

// open puts a file beside a copy of testdata.
func open(t *testing.T, text string) *File {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{"client.properties": text, "secrets.properties": "password = hunter2\n", "user": "app"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	f, err := Open(filepath.Join(dir, "client.properties"), []string{"PASSWORD=hunter2"})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func read(t *testing.T, text string) source.Settings {
	t.Helper()
	s, err := open(t, text).Source([]string{"k:1"})
	if err == nil {
		err = s.Check()
	}
	if err != nil {
		t.Errorf("%s\n%v", text, err)
	}
	return s
}

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func values(text string) map[string]string {
	all := map[string]string{}
	for key, p := range parseProperties(text) {
		all[key], _ = unescape(p.raw)
	}
	return all
}

func TestPropertiesAreReadAsJavaDoes(t *testing.T) {
	const text = "# a comment \\\na=1\r\n  b : 2\rc 3\n! another\nd\ne = = 5\nf\\ g\\==x\\\n   y\\\n  #z\nh=\\\\\ni=\\u00e9\\ud83d\\ude00\\t\\q\na=6 # kept\nj=7\\\n\nk=8\\"
	want := map[string]string{"a": "6 # kept", "b": "2", "c": "3", "d": "", "e": "= 5", "f g=": "xy#z", "h": `\`, "i": "é😀\tq", "j": "7", "k": "8"}
	if got := values(text); !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for _, saved := range []string{"a=é", "a=\xe9", "\xef\xbb\xbfa=é", "\xff\xfea\x00=\x00\xe9\x00"} {
		if got, err := textOf([]byte(saved)); got != "a=é" {
			t.Errorf("%q is %q, %v", saved, got, err)
		}
	}
}

const (
	scram  = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-512\n"
	module = "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required "
	ssl    = "security.protocol=SSL\n"
	bearer = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
)

func TestLoginsAsPeopleWriteThem(t *testing.T) {
	for text, password := range map[string]string{
		scram + module + `username="app" password="hunter2";`:                                   "hunter2",
		scram + module + "\\\r\n\tusername='app' \\\r\n\tpassword = 'a\"b; c//d=' ;  \r\n":      `a"b; c//d=`,
		scram + module + `/* old */ username=app password=hunter-2 // no semicolon`:             "hunter-2",
		scram + module + `username=\"app\" password\="a\\"b\\\\c\\101";`:                        `a"b\cA`,
		scram + module + `username="${dir:.:user}" password="${env:PASSWORD}";`:                 "hunter2",
		scram + module + `username="app" password="${file:secrets.properties:password}${a:b}";`: "hunter2${a:b}",
		scram + "x=C:\\users\nacks=all\nsasl.username=app\nsasl.password=a\\u\\b  ":             `a\u\b`,
		"security.protocol: sasl_plaintext \nsasl.mechanisms scram-sha-512\nsasl.username=app\n" +
			"sasl.password=${e:PASSWORD}\nconfig.providers.e.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider": "hunter2",
	} {
		want := &source.SASL{Mechanism: "SCRAM-SHA-512", User: "app", Password: password}
		if got := read(t, text); !reflect.DeepEqual(got.SASL, want) || got.TLS != nil {
			t.Errorf("%s\ngave %+v", text, got.SASL)
		}
	}
	const (
		endpoint = "sasl.oauthbearer.token.endpoint.url=https://idp.test/token\n"
		jaas     = "sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
	)
	want := &source.SASL{Mechanism: "OAUTHBEARER", User: "app", Password: "s", TokenURL: "https://idp.test/token", Scope: "a b", Extensions: map[string]string{"pool": "p"}}
	for _, text := range []string{
		endpoint + jaas + `clientId="app" clientSecret="s" scope="a b" extension_pool="p";` +
			"\nsasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler",
		endpoint + "sasl.oauthbearer.client.id=app\nsasl.oauthbearer.client.secret=s\nsasl.oauthbearer.scope=a b\nsasl.oauthbearer.extensions=pool=p",
		jaas + `oauth.client.id="app" oauth.client.secret="s" oauth.scope="a b" oauth.token.endpoint.uri="https://idp.test/token" extension_pool=p;`,
	} {
		if got := read(t, bearer+text); !reflect.DeepEqual(got.SASL, want) {
			t.Errorf("%s\ngave %+v", text, got.SASL)
		}
	}
}

func TestBrokersComeFromTheFileUnlessGiven(t *testing.T) {
	const text = "bootstrap.servers=SASL_SSL://a:1, b:2,\\\n  [::1]:3,"
	if got, err := open(t, text).Source(nil); !reflect.DeepEqual(got, source.Settings{Seeds: []string{"a:1", "b:2", "[::1]:3"}}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got := read(t, text); len(got.Seeds) != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestStoresOfKeytoolAndOpenSSL(t *testing.T) {
	ca, cert, key := fixture(t, "ca.pem"), fixture(t, "cert.pem"), fixture(t, "key.pem")
	inline := func(pem string) string { return strings.ReplaceAll(strings.TrimSpace(pem), "\n", " \\\n  ") + "\n" }
	const trust, own, secret = "ssl.truststore.password=store-secret\nssl.truststore.location=", "ssl.keystore.password=store-secret\nssl.keystore.location=", "\nssl.key.password=key-secret"
	const pair = "ssl.certificate.location=cert.pem\nssl.key.location="
	for text, want := range map[string]source.TLS{
		"":                                       {},
		"ssl.endpoint.identification.algorithm=": {AnyHost: true},
		"ssl.endpoint.identification.algorithm=none":                       {AnyHost: true},
		"ssl.endpoint.identification.algorithm=HTTPS":                      {},
		"ssl.ca.location=probe\nssl.keystore.location=":                    {},
		trust + "trust.jks":                                                {CA: ca},
		trust + "trust.p12\nssl.truststore.type=JKS":                       {CA: ca},
		"ssl.truststore.location=trust.jks":                                {CA: ca},
		"ssl.truststore.location=testdata/ca.pem\nssl.truststore.type=PEM": {CA: ca},
		"ssl.ca.location=ca.pem":                                           {CA: ca},
		"ssl.truststore.certificates=" + inline(ca+cert):                   {CA: ca + cert},
		"ssl.ca.pem=" + strings.ReplaceAll(ca, "\n", `\n`):                 {CA: ca},
		own + "client.jks" + secret:                                        {Cert: cert + ca, Key: key},
		own + "client.p12":                                                 {Cert: cert + ca, Key: key},
		own + "legacy.p12":                                                 {Cert: cert + ca, Key: key},
		own + "openssl.p12":                                                {Cert: cert + ca, Key: key},
		pair + "key.pem":                                                   {Cert: cert, Key: key},
		pair + "key-aes.pem" + secret:                                      {Cert: cert, Key: key},
		pair + "key-3des.pem" + secret:                                     {Cert: cert, Key: key},
		pair + "key-legacy.pem" + secret:                                   {Cert: cert, Key: key},
		"ssl.keystore.certificate.chain=" + inline(ca+cert) + "ssl.keystore.key=" + inline(fixture(t, "key-3des.pem")) + secret: {Cert: cert + ca, Key: key},
	} {
		if got := read(t, ssl+text).TLS; got == nil || *got != want {
			t.Errorf("%s\ngave %+v", text, got)
		}
	}
	for _, both := range []string{"client.jks", "client.p12"} {
		if got := read(t, ssl+trust+both).TLS; got == nil || !strings.Contains(got.CA, ca) || got.Key != "" {
			t.Errorf("%s as a trust store gave %+v", both, got)
		}
	}
}

func TestRefusalsNameTheLineAndNoSecret(t *testing.T) {
	const pair = ssl + "ssl.key.password=hunter2\nssl.certificate.location=cert.pem\nssl.key.location="
	for _, c := range [][2]string{
		{"acks=all", "client.properties: it has no bootstrap.servers"},
		{"bootstrap.servers=me:hunter2@k:1", ":1: bootstrap.servers: invalid settings for the source: address 1 of 1"},
		{"security.protocol=TLS", ":1: security.protocol: TLS is not"},
		{"security.protocol=SSL\\\nhunter2", ":1: security.protocol: its value is not"},
		{"\nsasl.password=hunter2", ":2: sasl.password: it has no effect without security.protocol"},
		{"consumer.security.protocol=SSL", ":1: consumer.security.protocol: it has no effect"},
		{"security.protocol=SASL_SSL", ":1: security.protocol: with no sasl.mechanism it means GSSAPI"},
		{scram + "sasl.mechanism=GSSAPI", ":3: sasl.mechanism: GSSAPI is not supported"},
		{scram + "sasl.mechanism=AWS_MSK_IAM", ":3: sasl.mechanism: AWS_MSK_IAM is not supported"},
		{bearer + "sasl.login.callback.handler.class=software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler", ":3: sasl.login.callback.handler.class: software.amazon"},
		{bearer, ":2: sasl.mechanism: OAUTHBEARER is supported with"},
		{scram, ":2: sasl.mechanism: it needs sasl.jaas.config"},
		{scram + "sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required;", "Krb5LoginModule is not supported"},
		{scram + module + "\nusername=\"app\"\npassword=\"hunter2\";", ":3: sasl.jaas.config: it needs a username and a password"},
		{scram + module + "\\ \npassword=\"hunter2\";", ":3: sasl.jaas.config: it needs a username and a password"},
		{scram + module + `username="app" password="hunter2;`, "a quote is not closed"},
		{scram + module + `username="app" password=hunter2 hunter2;`, "each option must be"},
		{scram + module + `username=“app” password=“hunter2”;`, "curly quotes"},
		{scram + module + `username="app"; password="hunter2";`, "more after its semicolon"},
		{scram + module + `username="app" password="hunter2" tokenauth=true;`, "delegation tokens"},
		{scram + module + `username="app" password="hunter2\u12";`, `:3: sasl.jaas.config: it has a \u without`},
		{scram + `sasl.jaas.config="a.PlainLoginModule required password='hunter2';"`, "the quotes around its value"},
		{`bootstrap.servers="k:1"`, ":1: bootstrap.servers: the quotes around its value"},
		{scram + "sasl.jaas.config=KafkaClient { hunter2 };", "it must begin with a login module's class"},
		{scram + "sasl.password=${env:ABSENT}", `:3: sasl.password: the environment has no variable "ABSENT"`},
		{scram + "sasl.password=${file:secrets.properties:absent}", `has no key "absent"`},
		{scram + "sasl.password=${v:a:b}\nconfig.providers.v.class=io.Vault", ":4: config.providers.v.class: io.Vault is not supported"},
		{ssl + "ssl.truststore.location=absent.jks", "absent.jks: no such file"},
		{ssl + "ssl.truststore.location=certs\\\nssl.truststore.password=hunter2", ":2: ssl.truststore.location: it is not the path"},
		{ssl + "ssl.truststore.location=secrets.properties", "it is not JKS, PKCS12 or PEM"},
		{ssl + "ssl.truststore.location=key.pem", "it has no certificate"},
		{ssl + "ssl.truststore.location=trust.jks\nssl.truststore.password=hunter2", ":2: ssl.truststore.location: the store's password is wrong"},
		{ssl + "ssl.truststore.location=trust.p12\nssl.truststore.password=hunter2", "the store's password is wrong"},
		{ssl + "ssl.truststore.certificates=" + fixture(t, "ca.pem"), ":2: ssl.truststore.certificates: a PEM block is cut short"},
		{ssl + "ssl.keystore.type=PKCS11", "PKCS11 is not supported"},
		{ssl + "enable.ssl.certificate.verification=false", "always verified"},
		{ssl + "ssl.keystore.location=client.jks\nssl.keystore.password=store-secret", "ssl.key.password is wrong"},
		{ssl + "ssl.keystore.location=trust.jks", "it has no private key"},
		{ssl + "ssl.certificate.location=cert.pem", "key is not given"},
		{ssl + "ssl.certificate.location=ca.pem\nssl.key.location=key.pem", "no certificate that is given is for its key"},
		{pair + "key-aes.pem", ":4: ssl.key.location: the key is encrypted"},
		{pair + "key-3des.pem", "the key is encrypted"},
		{pair + "key-legacy.pem", "the key is encrypted"},
	} {
		seeds := []string{"k:1"}
		if strings.Contains(c[1], "bootstrap") {
			seeds = nil
		}
		_, err := open(t, c[0]).Source(seeds)
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "-secret") {
			t.Errorf("%s\ngave %v, want %s", c[0], err, c[1])
		}
	}
}

func TestRegistryComesFromTheSameFile(t *testing.T) {
	const url = "schema.registry.url=https://r.test, https://s.test\n"
	for text, want := range map[string]Registry{
		"acks=all":                         {},
		url + "basic.auth.user.info=a:b:c": {URL: "https://r.test", User: "a", Password: "b:c"},
		url + "bearer.auth.token=t\nschema.registry.ssl.truststore.location=trust.jks":              {URL: "https://r.test", Token: "t", CA: fixture(t, "ca.pem")},
		url + scram + module + "username=a password=b;\nbasic.auth.credentials.source=SASL_INHERIT": {URL: "https://r.test", User: "a", Password: "b"},
	} {
		if got, err := open(t, text).Registry(); got != want || err != nil {
			t.Errorf("%s\ngave %+v, %v", text, got, err)
		}
	}
}

func TestStoresThatAreCutShortAreRefused(t *testing.T) {
	whole := []byte(fixture(t, "client.jks"))
	for n := range whole {
		if _, err := parseJKS(whole[:n], passwords{}); err == nil {
			t.Fatalf("%d of its %d bytes were read", n, len(whole))
		}
	}
}

// FuzzProperties also reads back any text that is written as a value.
func FuzzProperties(f *testing.F) {
	f.Add("a = b\\\n c\\u00e9\r\n#\\\n\\")
	f.Fuzz(func(t *testing.T, saved string) {
		text, err := textOf([]byte(saved))
		if err != nil {
			return
		}
		values(text)
		escaped := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`, " ", `\ `, "\t", `\t`, "\f", `\f`).Replace(text)
		if got := values("key=" + escaped); len(got) != 1 || got["key"] != text {
			t.Errorf("%q came back as %q", text, got)
		}
	})
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a.B required /* c */ d="e\"\101" f='g' h=i; // j`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = parseJAAS(text)
		if quoted := strconv.Quote(text); !strings.Contains(quoted, `\x`) && !strings.Contains(strings.ToLower(quoted), `\u`) {
			if m, err := parseJAAS("A required password=" + quoted + ";"); err != nil || m.options["password"] != text {
				t.Errorf("%s came back as %q, %v", quoted, m.options["password"], err)
			}
		}
	})
}

// FuzzStores calls our own parsers, with no recover around them.
func FuzzStores(f *testing.F) {
	f.Add([]byte(fixture(f, "client.jks")))
	f.Add([]byte(fixture(f, "key-legacy.pem") + fixture(f, "cert.pem")))
	f.Fuzz(func(_ *testing.T, data []byte) {
		p := passwords{key: "key-secret", wantKey: true}
		if s, err := parseJKS(data, p); err == nil {
			_, _, _ = s.identity()
		}
		if s, err := parsePEM(string(data), p); err == nil {
			_, _, _ = s.identity()
		}
	})
}
