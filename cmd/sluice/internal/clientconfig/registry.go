package clientconfig

import "strings"

// Registry is how the file's client reaches its schema registry. Its CA is in PEM.
type Registry struct{ URL, User, Password, Token, CA string }

// Registry reads the settings of Confluent's serializers. Of a list of URLs it takes the first.
func (f *File) Registry() (Registry, error) {
	const prefix = "schema.registry."
	var r Registry
	r.URL, _, _ = strings.Cut(f.get(prefix+"url").value, ",")
	r.URL, r.Token = strings.TrimSpace(r.URL), f.get(prefix+"bearer.auth.token", "bearer.auth.token").value
	if info := f.get(prefix+"basic.auth.user.info", "basic.auth.user.info"); info.value != "" {
		var found bool
		if r.User, r.Password, found = strings.Cut(info.value, ":"); !found {
			f.fail(info, "it is not USER:PASSWORD")
		}
	} else if from := f.get(prefix+"basic.auth.credentials.source", "basic.auth.credentials.source"); from.value == "SASL_INHERIT" {
		login := f.sasl(from)
		r.User, r.Password = login.User, login.Password
	}
	if r.CA = f.tls(prefix).CA; f.err != nil {
		return Registry{}, f.err
	}
	return r, nil
}

// RegistryURL is empty if the file names no registry, in which case what Registry refuses does not matter.
func (f *File) RegistryURL() string { return f.literal("schema.registry.url").value }
