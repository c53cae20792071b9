package sharedheap

// Watch maps a whole allocation of a rank for reading. Unlike a View, the mapping
// outlasts Close, and ends with stop.
func (h *Heap) Watch(rank, offset, n int) (memory []byte, stop func(), err error) {
	file, err := h.file()
	if err == nil {
		memory, err = mapView(file, arena(rank)+int64(offset), n)
	}
	return memory, func() { unmap(memory) }, err
}
