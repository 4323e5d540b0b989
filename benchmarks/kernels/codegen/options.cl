// The prices of European call and put options, by the formula of Black and Scholes.
static float normal_below(float x) { return 0.5f * erfc(-x * M_SQRT1_2_F); }

__kernel void options(__global const float *spot, __global const float *strike, __global const float *years,
                      __global float2 *prices, float rate, float volatility) {
  const size_t i = get_global_id(0);
  const float spread = volatility * sqrt(years[i]);
  const float upper = (log(spot[i] / strike[i]) + rate * years[i]) / spread + 0.5f * spread;
  const float discounted = strike[i] * exp(-rate * years[i]);
  const float call = spot[i] * normal_below(upper) - discounted * normal_below(upper - spread);
  prices[i] = (float2)(call, call - spot[i] + discounted);
}
