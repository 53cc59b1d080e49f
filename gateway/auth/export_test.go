package auth

import "time"

// AgeKeys makes it that much longer since the keys for an iss were fetched.
func AgeKeys(a *Authority, iss string, by time.Duration) {
	for _, v := range a.verifiers.candidates(iss) {
		v.mu.Lock()
		v.fetched = v.fetched.Add(-by)
		v.mu.Unlock()
	}
}

// LimitRules lowers the cluster's limit.
func LimitRules(a *Authority, to int) { a.ruleLimit = to }
