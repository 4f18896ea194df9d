package report

import (
	"math"
	"slices"
)

// mostPoints bounds a curve, and must be even.
const mostPoints = 400

// curve keeps any number of points in bounded memory, by joining neighbours.
type curve struct {
	// peak keeps the largest of joined values, and not their mean.
	peak    bool
	buckets []bucket
	width   float64 // the points in a full bucket
}

// bucket has the sums over n points.
type bucket struct{ n, x, y, peak float64 }

func (a bucket) plus(b bucket) bucket {
	return bucket{a.n + b.n, a.x + b.x, a.y + b.y, max(a.peak, b.peak)}
}

// add passes over a value that is not finite, such as a rate of nothing.
func (c *curve) add(x, y float64) {
	if math.IsNaN(y) || math.IsInf(y, 0) {
		return
	}
	point := bucket{1, x, y, y}
	c.width = max(c.width, 1)
	if last := len(c.buckets) - 1; last >= 0 && c.buckets[last].n < c.width {
		c.buckets[last] = c.buckets[last].plus(point)
		return
	}
	if len(c.buckets) == mostPoints {
		*c = *c.widened(2 * c.width)
	}
	c.buckets = append(c.buckets, point)
}

// widened returns the curve with width points in a full bucket, as a longer curve has them.
func (c *curve) widened(width float64) *curve {
	wider := &curve{peak: c.peak, width: width}
	for neighbours := range slices.Chunk(c.buckets, max(int(width/max(c.width, 1)), 1)) {
		joined := neighbours[0]
		for _, b := range neighbours[1:] {
			joined = joined.plus(b)
		}
		wider.buckets = append(wider.buckets, joined)
	}
	return wider
}

// zeros returns a curve that is 0 wherever c has a point.
func (c *curve) zeros() *curve {
	zeros := &curve{width: c.width}
	for _, b := range c.buckets {
		zeros.buckets = append(zeros.buckets, bucket{n: b.n, x: b.x})
	}
	return zeros
}

func (c *curve) points() (points [][]float64) {
	for _, b := range c.buckets {
		y := b.y / b.n
		if c.peak {
			y = b.peak
		}
		points = append(points, []float64{b.x / b.n, y})
	}
	return points
}

// flat reports whether every value is 0.
func (c *curve) flat() bool {
	return !slices.ContainsFunc(c.buckets, func(b bucket) bool { return b.y != 0 })
}
