package trino

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
)

// Kafka is how Trino is to reach the gateways' Kafka ports.
type Kafka struct {
	Addrs []string
	TLS   bool
	// Authorities is PEM. Without it, Java's own are trusted.
	Authorities string
	Certificate *tls.Certificate
	// Mechanism is a kind of SCRAM, or empty for no password.
	Mechanism, User, Password string
}

// settings returns lines for Kafka's Java client, and the variables that they refer to.
// So no secret is in a file, and no value needs the escapes of one.
func (k Kafka) settings() (lines string, environ []string, err error) {
	var b strings.Builder
	set := func(name, value string) { fmt.Fprintf(&b, "%s=%s\n", name, value) }
	refer := func(name, value string) {
		variable := "SLUICE_" + strings.ToUpper(strings.ReplaceAll(name, ".", "_"))
		set(name, "${env:"+variable+"}")
		environ = append(environ, variable+"="+value)
	}
	protocol := "PLAINTEXT"
	if k.TLS {
		protocol = "SSL"
	}
	if k.Mechanism != "" {
		protocol = "SASL_" + protocol
		set("sasl.mechanism", k.Mechanism)
		refer("sasl.jaas.config", fmt.Sprintf("org.apache.kafka.common.security.scram.ScramLoginModule required username=%s password=%s;",
			jaasString(k.User), jaasString(k.Password)))
	}
	if k.TLS && k.Authorities != "" {
		// A bundle may be larger than a variable can be, and is no secret.
		set("ssl.truststore.type", "PEM")
		set("ssl.truststore.location", authoritiesFile)
	}
	if k.TLS && k.Certificate != nil {
		key, err := x509.MarshalPKCS8PrivateKey(k.Certificate.PrivateKey) // the only form that Java reads
		if err != nil {
			return "", nil, fmt.Errorf("the client's key: %w", err)
		}
		set("ssl.keystore.type", "PEM")
		refer("ssl.keystore.key", encodePEM("PRIVATE KEY", key))
		refer("ssl.keystore.certificate.chain", encodePEM("CERTIFICATE", k.Certificate.Certificate...))
	}
	set("security.protocol", protocol)
	if len(environ) > 0 {
		set("config.providers", "env")
		set("config.providers.env.class", "org.apache.kafka.common.config.provider.EnvVarConfigProvider")
	}
	return "\n" + b.String(), environ, nil
}

func jaasString(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(s) + `"`
}

func encodePEM(kind string, blocks ...[]byte) string {
	var b strings.Builder
	for _, der := range blocks {
		b.Write(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return b.String()
}
