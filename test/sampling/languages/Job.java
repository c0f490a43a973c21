public class Job {
    static double relax(double x) {
        for (int i = 0; i < 60_000_000; i++)
            x = Math.sqrt(x + i);
        return x;
    }

    public static void main(String[] arguments) {
        System.out.println(relax(1));
    }
}
