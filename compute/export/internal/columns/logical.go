package columns

import (
	"math"
	"math/big"
	"math/bits"
	"strings"
)

const (
	microsPerMilli  = 1000
	nanosPerMicro   = 1000
	microsPerSecond = 1_000_000
	secondsPerDay   = 24 * 60 * 60
	microsPerDay    = secondsPerDay * microsPerSecond
	// decimalBytes is the most data that a leaf holds for a decimal.
	decimalBytes = 16
	// maxDecimalBytes bounds a decimal that is written as text, which takes more than linear time.
	maxDecimalBytes = 512
)

// putTime takes a time of day or a timestamp, in units of so many microseconds.
func putTime(p *plan, v, unit int64, rep int16) error {
	hi, micros := bits.Mul64(uint64(max(v, -v)), uint64(unit))
	if hi != 0 || micros > math.MaxInt64 || p.kind == kindTime && (v < 0 || micros >= microsPerDay) {
		return undecodable("%d is out of range for a %s", v, p.kind)
	}
	p.leaf.putInt(v*unit, rep)
	return nil
}

// putUnscaled takes a decimal's unscaled value, in big-endian two's complement.
func putUnscaled(p *plan, v []byte, rep int16) error {
	var sign uint64
	if len(v) > 0 && v[0] >= 0x80 {
		sign = math.MaxUint64
	}
	hi, lo, fits := sign, sign, true
	for _, b := range v {
		fits = fits && hi>>55 == sign>>55
		hi, lo = hi<<8|lo>>56, lo<<8|uint64(b)
	}
	absLo, borrow := bits.Sub64(lo^sign, sign, 0)
	absHi, _ := bits.Sub64(hi^sign, sign, borrow)
	limitHi, limitLo := uint64(0), uint64(1)
	for range p.precision {
		var carry uint64
		carry, limitLo = bits.Mul64(limitLo, 10)
		limitHi = limitHi*10 + carry
	}
	if !fits || absHi > limitHi || absHi == limitHi && absLo >= limitLo {
		return undecodable("a decimal has more than %d digits", p.precision)
	}
	p.leaf.putDecimal(hi, lo, rep)
	return nil
}

// appendDecimal takes the same, and a scale.
func appendDecimal(out, v []byte, scale int) ([]byte, error) {
	if len(v) > maxDecimalBytes || scale > 3*maxDecimalBytes {
		return out, undecodable("a decimal has %d bytes and a scale of %d, which is too long", len(v), scale)
	}
	n := new(big.Int).SetBytes(v)
	if len(v) > 0 && v[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(v))), n)
		out = append(out, '-')
	}
	digits := n.String()
	if scale > 0 {
		digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
		digits = digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
	}
	return append(out, digits...), nil
}

// putInstant takes so many periods of some seconds each since 1970, and nanoseconds. Those below a microsecond are dropped.
func putInstant(p *plan, periods, seconds, nanos int64, rep int16) error {
	perPeriod := seconds * microsPerSecond
	if most := math.MaxInt64/perPeriod - 1; periods > most || periods < -most || nanos < 0 || nanos >= perPeriod*nanosPerMicro {
		return undecodable("%d and %d nanoseconds is out of range for a %s", periods, nanos, p.kind)
	}
	p.leaf.putInt(periods*perPeriod+nanos/nanosPerMicro, rep)
	return nil
}
