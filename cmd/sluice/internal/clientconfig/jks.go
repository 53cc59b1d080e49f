package clientconfig

import (
	"bytes"
	"crypto/sha1"
	"crypto/subtle"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"slices"
	"unicode/utf16"

	"golang.org/x/crypto/cryptobyte"
)

// A JKS is read here because the library for it needs the password, which Java
// does not for a trust store, and allocates whatever a damaged length says.
//
//	store:       | magic | version u32 | count u32 | entry ... | SHA-1 |
//	entry:       | kind u32 | alias | time u64 | certificate, or: key | count u32 | certificate ... |
//	certificate: | type | bytes |
//
// An alias or a type has a u16 before it for its length, and the others a u32.
const (
	jksMagic               = "\xfe\xed\xfe\xed"
	jksVersion             = 2
	jksKey, jksCertificate = 1, 2
	jksDigestSalt          = "Mighty Aphrodite"
)

var errDamagedJKS = errors.New("it is a JKS that is cut short or damaged")

// encryptedKey is PKCS #8's EncryptedPrivateKeyInfo.
type encryptedKey struct {
	Algorithm pkix.AlgorithmIdentifier
	Data      []byte
}

func parseJKS(data []byte, p passwords) (s store, err error) {
	if len(data) < len(jksMagic)+sha1.Size {
		return s, errDamagedJKS
	}
	body, digest := data[:len(data)-sha1.Size], data[len(data)-sha1.Size:]
	if p.store != "" && !bytes.Equal(digest, sha1Of(utf16Of(p.store), []byte(jksDigestSalt), body)) {
		return s, errStorePassword
	}
	in, ok := cryptobyte.String(body[len(jksMagic):]), true
	number := func() (n uint32) {
		ok = ok && in.ReadUint32(&n)
		return n
	}
	skipName := func() { ok = ok && in.ReadUint16LengthPrefixed(new(cryptobyte.String)) }
	blob := func() (b []byte) {
		n := number()
		ok = ok && in.ReadBytes(&b, int(n))
		return b
	}
	ok = number() == jksVersion
	for entries := number(); ok && err == nil && entries > 0; entries-- {
		kind, certificates := number(), uint32(1)
		skipName()
		if ok = ok && in.Skip(8) && (kind == jksKey || kind == jksCertificate); kind == jksKey {
			sealed := blob()
			if certificates = number(); ok && p.wantKey {
				var key any
				key, err = openJKSKey(sealed, p.key)
				s.keys = append(s.keys, key)
			}
		}
		for ; ok && err == nil && certificates > 0; certificates-- {
			skipName()
			if der := blob(); ok {
				err = s.addCertificate(der, p)
			}
		}
	}
	if err == nil && (!ok || !in.Empty()) {
		err = errDamagedJKS
	}
	return s, err
}

// openJKSKey undoes | salt | key, xor a chain of digests from the salt | digest of the key |.
func openJKSKey(der []byte, password string) (any, error) {
	var sealed encryptedKey
	if _, err := asn1.Unmarshal(der, &sealed); err != nil || len(sealed.Data) < 2*sha1.Size {
		return nil, errDamagedJKS
	}
	secret, end := utf16Of(password), len(sealed.Data)-sha1.Size
	pad, key := sealed.Data[:sha1.Size], slices.Clone(sealed.Data[sha1.Size:end])
	for part := range slices.Chunk(key, sha1.Size) {
		pad = sha1Of(secret, pad)
		subtle.XORBytes(part, part, pad)
	}
	if !bytes.Equal(sha1Of(secret, key), sealed.Data[end:]) {
		return nil, errKeyPassword
	}
	return x509.ParsePKCS8PrivateKey(key)
}

func sha1Of(parts ...[]byte) []byte {
	sum := sha1.Sum(slices.Concat(parts...))
	return sum[:]
}

func utf16Of(password string) (b []byte) {
	for _, unit := range utf16.Encode([]rune(password)) {
		b = binary.BigEndian.AppendUint16(b, unit)
	}
	return b
}
