module heat
contains
  subroutine relax(x)
    real(8) :: x
    real :: now
    now = 0
    do while (now < 0.15)
      do i = 1, 500000; x = sqrt(x + i); end do ! heavy
      call cpu_time(now)
    end do
  end subroutine
end module

program job
  use heat
  real(8) :: x = 1
  call relax(x)
  print *, x
end program
