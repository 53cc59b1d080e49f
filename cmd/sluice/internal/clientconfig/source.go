package clientconfig

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"sluice/geo/migrate/source"
)

var listenerName = regexp.MustCompile(`^[\w-]+://`)

// Seeds splits a list of brokers, and drops the listeners' names that Kafka's clients allow before them.
func Seeds(list string) []string {
	seeds := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for i, seed := range seeds {
		seeds[i] = listenerName.ReplaceAllString(seed, "")
	}
	return seeds
}

// Source returns how to reach the brokers: those given, or else the file's own.
func (f *File) Source(seeds []string) (source.Settings, error) {
	s := source.Settings{Seeds: seeds}
	if len(seeds) == 0 {
		servers := f.get("bootstrap.servers", "metadata.broker.list")
		if s.Seeds = Seeds(servers.value); servers.key == "" {
			f.fail(servers, "it has no bootstrap.servers; give the brokers as --source HOST:PORT")
		} else if err := s.Check(); err != nil {
			f.fail(servers, "%w", err)
		}
	}
	switch protocol := f.get("security.protocol"); strings.ToUpper(protocol.value) {
	case "":
		f.refuseIdleSecurity()
	case "PLAINTEXT":
	case "SSL":
		s.TLS = f.tls("")
	case "SASL_PLAINTEXT":
		s.SASL = f.sasl(protocol)
	case "SASL_SSL":
		s.SASL, s.TLS = f.sasl(protocol), f.tls("")
	default:
		f.fail(protocol, "%s is not PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", protocol.shown())
	}
	if f.err != nil {
		return source.Settings{}, f.err
	}
	return s, nil
}

// refuseIdleSecurity stops where Kafka's clients would connect in the clear, and time out.
func (f *File) refuseIdleSecurity() {
	for _, key := range slices.Sorted(maps.Keys(f.properties)) {
		if word.MatchString(key) && (strings.HasPrefix(key, "sasl.") || strings.HasPrefix(key, "ssl.") || strings.HasSuffix(key, ".security.protocol")) {
			f.fail(setting{key: key, property: f.properties[key]}, "it has no effect without security.protocol; set that to SASL_SSL, SASL_PLAINTEXT, SSL or PLAINTEXT")
		}
	}
}

const mechanisms = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"

func (f *File) sasl(protocol setting) *source.SASL {
	mechanism := f.get("sasl.mechanism", "sasl.mechanisms")
	login := &source.SASL{Mechanism: strings.ToUpper(mechanism.value)}
	switch login.Mechanism {
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER":
	case "":
		f.fail(protocol, "with no sasl.mechanism it means GSSAPI (Kerberos), which is not supported; set that to %s", mechanisms)
	default:
		f.fail(mechanism, "%s is not supported; use a listener of the source that takes %s, or a client's certificate", mechanism.shown(), mechanisms)
	}
	if handler := f.get("sasl.client.callback.handler.class"); handler.value != "" {
		f.fail(handler, "%s is Java code, which cannot be run here; give a password or a client's secret", handler.shown())
	}
	jaas := f.get("sasl.jaas.config")
	var module loginModule
	if jaas.value != "" {
		var err error
		if module, err = parseJAAS(jaas.value); err != nil {
			f.fail(jaas, "%w", err)
		}
		class := module.class[strings.LastIndex(module.class, ".")+1:]
		if !slices.Contains([]string{"PlainLoginModule", "ScramLoginModule", "OAuthBearerLoginModule"}, class) {
			f.fail(jaas, "%s is not supported; use PlainLoginModule, ScramLoginModule or OAuthBearerLoginModule", setting{value: module.class}.shown())
		}
	}
	if login.Mechanism == "OAUTHBEARER" {
		f.oauth(login, mechanism, module.options)
		return login
	}
	if jaas.value == "" {
		if login.User, login.Password = f.get("sasl.username").value, f.get("sasl.password").value; login.User == "" || login.Password == "" {
			f.fail(mechanism, "it needs sasl.jaas.config, or sasl.username and sasl.password; a JAAS file that is given to the JVM is not read")
		}
		return login
	}
	if login.User, login.Password = module.options["username"], module.options["password"]; login.User == "" || login.Password == "" {
		f.fail(jaas, `it needs a username and a password; a line that goes on must end in \, with nothing after it`)
	}
	if strings.EqualFold(module.options["tokenauth"], "true") {
		f.fail(jaas, "delegation tokens (tokenauth) are not supported; give a user's own password")
	}
	return login
}

// oauth knows the names that Kafka, librdkafka and Strimzi have for the grant by a client's credentials.
func (f *File) oauth(login *source.SASL, mechanism setting, options map[string]string) {
	handler := f.get("sasl.login.callback.handler.class")
	if handler.value != "" && !strings.HasSuffix(handler.value, ".OAuthBearerLoginCallbackHandler") && !strings.HasSuffix(handler.value, ".JaasClientOauthLoginCallbackHandler") {
		f.fail(handler, "%s is Java code, which cannot be run here; give a client's id and secret", handler.shown())
	}
	const prefix = "sasl.oauthbearer."
	endpoint := f.get(prefix + "token.endpoint.url")
	login.TokenURL = cmp.Or(endpoint.value, options["oauth.token.endpoint.uri"])
	login.User = cmp.Or(f.get(prefix+"client.credentials.client.id", prefix+"client.id").value, options["clientId"], options["oauth.client.id"])
	login.Password = cmp.Or(f.get(prefix+"client.credentials.client.secret", prefix+"client.secret").value, options["clientSecret"], options["oauth.client.secret"])
	login.Scope = cmp.Or(f.get(prefix+"scope").value, options["scope"], options["oauth.scope"])
	extensions := map[string]string{}
	for option, value := range options {
		if name, found := strings.CutPrefix(option, "extension_"); found {
			extensions[name] = value
		}
	}
	for pair := range strings.SplitSeq(f.get(prefix+"extensions").value, ",") {
		if name, value, found := strings.Cut(strings.TrimSpace(pair), "="); found {
			extensions[name] = value
		}
	}
	if len(extensions) > 0 {
		login.Extensions = extensions
	}
	if login.TokenURL == "" || login.User == "" || login.Password == "" {
		f.fail(mechanism, "OAUTHBEARER is supported with %stoken.endpoint.url and a client's id and secret, and in no other way", prefix)
	} else if err := login.Check(); err != nil {
		f.fail(cmp.Or(endpoint, mechanism), "%w", err)
	}
}
