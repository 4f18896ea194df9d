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
		for i := range mostPoints / 2 {
			c.buckets[i] = c.buckets[2*i].plus(c.buckets[2*i+1])
		}
		c.buckets, c.width = c.buckets[:mostPoints/2], 2*c.width
	}
	c.buckets = append(c.buckets, point)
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
