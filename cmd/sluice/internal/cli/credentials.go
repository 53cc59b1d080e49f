package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/term"

	"sluice/internal/config"
)

const maxSecretBytes = 64 << 10

// login holds the flags that say who the user is. No flag takes a secret, which
// any user of the machine could then read.
type login struct {
	user, passwordFile, tokenFile string
	caFile, certFile, keyFile     string
}

func (c *client) env(flag string) (value string) {
	for _, variable := range c.environ {
		if v, ok := strings.CutPrefix(variable, config.EnvName(flag)+"="); ok {
			value = v
		}
	}
	return value
}

func (c *client) bindLogin(flags *pflag.FlagSet) {
	for _, f := range []struct {
		into        *string
		name, usage string
	}{
		{&c.login.user, "user", "the user to log in as, with SLUICE_PASSWORD, --password-file or a prompt"},
		{&c.login.passwordFile, "password-file", "a file with the user's password"},
		{&c.login.tokenFile, "token-file", "a file with a token, in place of SLUICE_TOKEN"},
		{&c.login.caFile, "ca-file", "the PEM authorities to trust in place of the system's"},
		{&c.login.certFile, "client-cert", "a PEM certificate to log in with"},
		{&c.login.keyFile, "client-key", "its PEM key"},
		{&c.listener, "listener-name", "the listener to reach gateways by, if not that of --admin-url"},
	} {
		flags.StringVar(f.into, f.name, "", f.usage+"; also "+config.EnvName(f.name))
	}
}

// credentials are what a login's flags and variables stand for.
type credentials struct {
	user, password, token string
	tls                   *tls.Config
}

// credentials reads the files, and prompts, once.
func (c *client) credentials() (credentials, error) {
	if c.loaded != nil {
		return *c.loaded, nil
	}
	var cred credentials
	var err error
	if cred.tls, err = c.tlsConfig(); err != nil {
		return cred, err
	}
	// A flag for one way of logging in beats the variables for the other.
	l := c.login
	byPassword, byToken := l.user != "" || l.passwordFile != "", l.tokenFile != ""
	if !byPassword && !byToken && l.certFile == "" {
		byPassword, byToken = c.env("user") != "", c.env("token") != "" || c.env("token-file") != ""
	}
	switch u, _ := c.nodeURL(); { // whose error comes when it is dialled
	case byPassword && byToken:
		err = errors.New("both a user and a token are given; leave one out, or choose with --user or --token-file")
	case byToken:
		if cred.token, err = c.secret("token", l.tokenFile); err == nil && cred.token == "" {
			err = config.Errorf("token-file", "it is empty")
		}
		cred.token = strings.TrimSpace(cred.token)
	case byPassword:
		cred.user = cmp.Or(l.user, c.env("user"))
		cred.password, err = c.password(cred.user)
	case u != nil && u.User != nil:
		cred.user = u.User.Username()
		cred.password, _ = u.User.Password()
	}
	if err == nil {
		c.loaded = &cred
	}
	return cred, err
}

func (c *client) password(user string) (string, error) {
	switch {
	case user == "":
		return "", config.Errorf("password-file", "it needs --user")
	case strings.Contains(user, ":"):
		return "", config.Errorf("user", "HTTP cannot carry a name with ':' and a password; use a token")
	}
	password, err := c.secret("password", c.login.passwordFile)
	if err == nil && password == "" {
		password, err = c.prompt(fmt.Sprintf("Password of %s: ", user))
	}
	if errors.Is(err, errNoTerminal) {
		err = config.Errorf("user", "%s needs a password: set SLUICE_PASSWORD, or give --password-file", user)
	}
	return password, err
}

// secret reads the file that --NAME-file or its variable names, or else the variable for NAME.
func (c *client) secret(name, file string) (string, error) {
	if file = cmp.Or(file, c.env(name+"-file")); file == "" {
		return c.env(name), nil
	}
	data, err := c.readFile(name+"-file", file)
	return strings.TrimRight(string(data), "\r\n"), err
}

// readFile takes - for the standard input.
func (c *client) readFile(flag, path string) ([]byte, error) {
	in := c.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, config.Errorf(flag, "the file cannot be opened: %w", errors.Unwrap(err)) // a secret may have been given as its name
		}
		defer func() { _ = file.Close() }() // only read
		in = file
	}
	data, err := io.ReadAll(io.LimitReader(in, maxSecretBytes+1))
	if err == nil && len(data) > maxSecretBytes {
		err = fmt.Errorf("it is larger than %s", config.FormatSize(maxSecretBytes))
	}
	if err != nil {
		return nil, &config.Error{Setting: flag, Problem: err}
	}
	return data, nil
}

var errNoTerminal = errors.New("there is no terminal to ask on")

func (c *client) prompt(question string) (string, error) {
	in, ok := c.stdin.(*os.File)
	if !ok || !term.IsTerminal(int(in.Fd())) {
		return "", errNoTerminal
	}
	fmt.Fprint(c.stderr, question)
	defer fmt.Fprintln(c.stderr)
	answer, err := term.ReadPassword(int(in.Fd()))
	return string(answer), err
}

func (c *client) tlsConfig() (*tls.Config, error) {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	if file := cmp.Or(c.login.caFile, c.env("ca-file")); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return nil, &config.Error{Setting: "ca-file", Problem: err}
		}
		if cfg.RootCAs = x509.NewCertPool(); !cfg.RootCAs.AppendCertsFromPEM(pem) {
			return nil, config.Errorf("ca-file", "%s has no PEM certificate", file)
		}
	}
	switch cert, key := cmp.Or(c.login.certFile, c.env("client-cert")), cmp.Or(c.login.keyFile, c.env("client-key")); {
	case (cert == "") != (key == ""):
		return nil, config.Errorf("client-cert", "it and --client-key need each other")
	case cert != "":
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, &config.Error{Setting: "client-cert", Problem: err}
		}
		cfg.Certificates = []tls.Certificate{pair}
		// By itself, Go keeps quiet about a certificate from another authority, and goes on as a stranger.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	return cfg, nil
}

func (c credentials) hasSecret() bool { return c.user != "" || c.token != "" }

func (c credentials) hasCertificate() bool { return len(c.tls.Certificates) > 0 }

// httpClient follows no redirect with a secret, which would go with it.
func (c credentials) httpClient() *http.Client {
	client := &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: c.tls.Clone()}}
	if c.hasSecret() {
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	}
	return client
}

func (c credentials) sign(req *http.Request) {
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	} else if c.user != "" {
		req.SetBasicAuth(c.user, c.password)
	}
}

// inTheClear reports whether a request to u would show a secret to a network.
func (c credentials) inTheClear(u *url.URL) bool {
	return c.hasSecret() && u.Scheme == "http" && !isLoopback(u.Hostname())
}

// sasl adds to the options of a Kafka client the way to log in.
func (c credentials) sasl(ctx context.Context, options []kgo.Opt) ([]kgo.Opt, error) {
	if c.token != "" {
		return append(options, kgo.SASL(oauth.Auth{Token: c.token}.AsMechanism())), nil
	}
	if c.user == "" {
		return options, nil
	}
	mechanism, err := c.scram(ctx, options)
	if err != nil {
		return nil, err
	}
	return append(options, kgo.SASL(mechanism)), nil
}

// scram finds the kind that the password works with. A user that Kafka's tools made may have only one.
func (c credentials) scram(ctx context.Context, options []kgo.Opt) (sasl.Mechanism, error) {
	user := scram.Auth{User: c.user, Pass: c.password}
	first := user.AsSha512Mechanism()
	kafka, err := kgo.NewClient(append(options, kgo.SASL(first))...)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	if err := kafka.Ping(ctx); errors.Is(err, kerr.SaslAuthenticationFailed) || errors.Is(err, kerr.UnsupportedSaslMechanism) {
		return user.AsSha256Mechanism(), nil
	}
	return first, nil
}
