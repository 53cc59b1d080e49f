package auth

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
)

// subjectOf writes a subject as RFC 2253 and Kafka do. Subject.String would put its parts in an order of its own.
func subjectOf(cert *x509.Certificate) string {
	var parts pkix.RDNSequence
	if _, err := asn1.Unmarshal(cert.RawSubject, &parts); err != nil {
		return ""
	}
	return parts.String()
}
