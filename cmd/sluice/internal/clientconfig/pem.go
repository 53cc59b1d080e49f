package clientconfig

import (
	"bytes"
	"crypto/cipher"
	"crypto/des"
	"crypto/x509"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"
)

// Continuation lines take a PEM's line ends away, so encoding/pem cannot read it.
var (
	pemBegin   = regexp.MustCompile(`-----BEGIN `)
	pemBlock   = regexp.MustCompile(`-----BEGIN ([A-Z0-9 ]+)-----\s*(?:Proc-Type: *4,ENCRYPTED\s*DEK-Info: *(\S+)\s)?([A-Za-z0-9+/=\s]*)-----END `)
	oidPBES2   = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidPBE3DES = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}

	errDamagedPEM = errors.New(`a PEM block is cut short or damaged; in a setting, each of its lines but the last must end in \`)
)

const maxIterations = 1 << 22

func parsePEM(text string, p passwords) (s store, err error) {
	blocks := pemBlock.FindAllStringSubmatch(text, -1)
	if len(blocks) != len(pemBegin.FindAllStringIndex(text, -1)) {
		return s, errDamagedPEM
	}
	for _, block := range blocks {
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(block[3]), ""))
		switch kind := block[1]; {
		case err != nil:
			err = errDamagedPEM
		case kind == "CERTIFICATE":
			err = s.addCertificate(der, p)
		case strings.HasSuffix(kind, "PRIVATE KEY") && p.wantKey:
			var key any
			key, err = parseKey(kind, block[2], der, p.key)
			s.keys = append(s.keys, key)
		}
		if err != nil {
			return store{}, err
		}
	}
	return s, nil
}

// parseKey takes the DEK-Info of a key that is encrypted in OpenSSL's old way.
func parseKey(kind, dekInfo string, der []byte, password string) (key any, err error) {
	if dekInfo != "" {
		block := &pem.Block{Headers: map[string]string{"DEK-Info": dekInfo}, Bytes: der}
		if der, err = x509.DecryptPEMBlock(block, []byte(password)); err != nil { //nolint:staticcheck // weak, but such keys are about
			return nil, errKeyPassword
		}
	}
	switch kind {
	case "ENCRYPTED PRIVATE KEY":
		return decryptKey(der, password)
	case "RSA PRIVATE KEY":
		key, err = x509.ParsePKCS1PrivateKey(der)
	case "EC PRIVATE KEY":
		key, err = x509.ParseECPrivateKey(der)
	default:
		key, err = x509.ParsePKCS8PrivateKey(der)
	}
	switch {
	case err == nil:
		return key, nil
	case dekInfo != "":
		return nil, errKeyPassword
	}
	return nil, errors.New("its key is damaged, or is not RSA, ECDSA or Ed25519")
}

func decryptKey(der []byte, password string) (key any, err error) {
	var sealed encryptedKey
	if _, err := asn1.Unmarshal(der, &sealed); err != nil {
		return nil, errDamagedPEM
	}
	switch scheme := sealed.Algorithm.Algorithm; {
	case scheme.Equal(oidPBES2):
		key, err = pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
	case scheme.Equal(oidPBE3DES):
		key, err = decrypt3DES(sealed, password)
	default:
		return nil, fmt.Errorf("its key's encryption (%.60s) is not supported; change it with openssl pkcs8 -topk8 -v2 aes256", scheme)
	}
	if err != nil {
		return nil, errKeyPassword
	}
	return key, nil
}

// decrypt3DES is for PBE-SHA1-3DES, which Java's users choose because older JDKs read nothing newer.
func decrypt3DES(sealed encryptedKey, password string) (any, error) {
	var params struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(sealed.Algorithm.Parameters.FullBytes, &params); err != nil || params.Iterations > maxIterations || len(sealed.Data)%des.BlockSize != 0 {
		return nil, errDamagedPEM
	}
	const forKey, forIV = 1, 2
	block, err := des.NewTripleDESCipher(derive(forKey, 24, password, params.Salt, params.Iterations))
	if err != nil {
		return nil, err
	}
	der := make([]byte, len(sealed.Data))
	cipher.NewCBCDecrypter(block, derive(forIV, des.BlockSize, password, params.Salt, params.Iterations)).CryptBlocks(der, sealed.Data)
	return x509.ParsePKCS8PrivateKey(der) // which does not mind the padding
}

// derive is appendix B.2 of RFC 7292, with SHA-1.
func derive(purpose byte, size int, password string, salt []byte, iterations int) (derived []byte) {
	const v = 64
	fill := func(b []byte) []byte {
		n := (len(b) + v - 1) / v * v
		return bytes.Repeat(b, n/max(len(b), 1)+1)[:n]
	}
	input := append(fill(salt), fill(utf16Of(password+"\x00"))...)
	for len(derived) < size {
		digest := sha1Of(fill([]byte{purpose}), input)
		for range iterations - 1 {
			digest = sha1Of(digest)
		}
		derived = append(derived, digest...)
		addend := fill(digest)
		for start := 0; start < len(input); start += v {
			for i, carry := v-1, 1; i >= 0; i-- {
				carry += int(input[start+i]) + int(addend[i])
				input[start+i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived[:size]
}
