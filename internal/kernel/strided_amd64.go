//go:build !race

package kernel

import "unsafe"

const laneSize, lanes = 4, 16

// Gather copies runs of width bytes, which begin pitch bytes apart in src, to dst without the
// gaps, and never touches those. It does nothing and reports false unless vectors are quicker
// than a loop. The memory must hold no pointers.
func Gather(dst, src unsafe.Pointer, width, pitch, runs int) bool {
	return moveRuns(compressLanes, dst, src, width, pitch, width, runs)
}

// Scatter is the reverse of [Gather]: the runs begin pitch bytes apart in dst.
func Scatter(dst, src unsafe.Pointer, width, pitch, runs int) bool {
	return moveRuns(expandLanes, dst, src, pitch, width, width, runs)
}

type laneCopy = func(dst, src unsafe.Pointer, dstMask, srcMask, dstStep, srcStep, turns int)

func moveRuns(move laneCopy, dst, src unsafe.Pointer, dstPitch, srcPitch, width, runs int) bool {
	pitch := max(dstPitch, srcPitch)
	if best < avx512 || width == 0 || (width|pitch)%laneSize != 0 || pitch+width > lanes*laneSize || runs < lanes {
		return false
	}
	each := (lanes*laneSize-width)/pitch + 1
	turns := runs / each
	move(dst, src, laneMask(width, dstPitch, each), laneMask(width, srcPitch, each), each*dstPitch, each*srcPitch, turns)
	if done := turns * each; done < runs {
		move(unsafe.Add(dst, done*dstPitch), unsafe.Add(src, done*srcPitch),
			laneMask(width, dstPitch, runs-done), laneMask(width, srcPitch, runs-done), 0, 0, 1)
	}
	return true
}

// laneMask has a bit for each lane of a vector's first runs.
func laneMask(width, pitch, runs int) (mask int) {
	run, gap := 1<<(width/laneSize)-1, uint(pitch/laneSize)
	for range runs {
		mask = mask<<gap | run
	}
	return mask
}
