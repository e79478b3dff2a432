import itertools

from rnnlab.backends.cuda.schedule import select_schedule


def test_every_schedule_fits_the_device():
    hidden_sizes = [1, 17, 64, 100, 256, 300, 1024, 5000]
    for case in itertools.product(range(9), hidden_sizes, [1, 33, 5000], [1, 2], [1, 132]):
        matrix_count, hidden_size, batch_size, _, _ = case
        schedule = select_schedule(*case)
        assert hidden_size <= schedule.block, case
        assert 1 <= schedule.groups <= batch_size, case
        assert schedule.block % schedule.chunk == 0, case
        if schedule.is_resident:
            assert matrix_count * schedule.block**2 <= 65_536, case
        else:  # a program updates one sequence in place, and no two warps may share a unit
            assert schedule.groups == batch_size, case
            assert schedule.warps == 1 or 32 * schedule.warps <= schedule.block, case
